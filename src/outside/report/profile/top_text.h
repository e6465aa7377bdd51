/* Allocation sites, for a person. */
#pragma once

#include "analysis/sites/site_tree.h"
#include "analysis/sites/totals.h"
#include "report/page.h"

/** Lines for what was allocated in all, the peak and the end. */
void top_text_totals(struct page *page, const struct totals *totals);

/** A line for each node, with its @measure and share of @whole. Nodes that sum up callers that
 *  were left out are shown if @with_rest. */
void top_text_tree(struct page *page, const struct listing *listing, uint64_t whole,
                   bool with_rest);

/** The whole text of `dowse top`. */
void top_text_print(struct page *page, const struct listing *listing);
