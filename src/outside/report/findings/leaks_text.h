/* Leaks, for a person. */
#pragma once

#include "analysis/sites/site_tree.h"
#include "analysis/sites/totals.h"
#include "report/page.h"

/** The total of each kind, or why there was no leak check. */
void leaks_text_totals(struct page *page, const struct totals *totals);

/** The shown records, each with at most @most_frames frames, and a count of the others. */
void leaks_text_records(struct page *page, const struct listing *listing, size_t most_frames);

/** The whole text of `dowse leaks`. */
void leaks_text_print(struct page *page, const struct listing *listing);
