/* The page's data from `calls`. */
#pragma once

#include "report/html/html_writer.h"

/** The member "costs": the costliest functions, and stacks for the flame graph. Those share out
 * each function's callees among its callers in proportion, since a call graph has no more than
 * that. */
void html_write_costs(struct html_writer *writer);
