/* Source text with the cost of each line. */
#pragma once

#include "report/costs/costs_report.h"

/** For each shown function of @functions: its lines among @lines, which are at GRAIN_LINE. */
void costs_page_source(struct page *page, const struct cost_listing *functions,
                       const struct cost_row_vector *lines);
