/* Reads, writes, biographies and advice, as text and as JSON. docs/usage.md explains them. */
#pragma once

#include "analysis/sites/advice.h"
#include "report/json.h"
#include "report/page.h"

/** Bytes times instructions, as the bytes that would be held all through the run. */
struct phrase usage_average(const struct recording *recording, double byte_instructions);

/** For the summary: the whole heap's biography, and the first advice. */
void usage_page_summary(struct page *page, const struct usage *total);

/** Two lines about a site, or a sum of sites. */
void usage_page_figures(struct page *page, const struct site *sum, unsigned indent);

/** Where a group's blocks drag, and how its offsets are used, as far as that is known. */
void usage_page_details(struct page *page, const struct group *group, struct grouping grouping);

/** What the advice finds, and what to do. Both may hold text from the program. */
void usage_append_advice(struct buffer *out, const struct recording *recording,
                         const struct advice *advice);
const char *usage_advice_title(enum advice_kind kind);

void usage_print_advice(struct page *page, size_t limit);
void usage_json_advice(struct json *json, const struct recording *recording, size_t limit);

/* Members of an object. */
void usage_json_heap(struct json *json, const struct recording *recording,
                     const struct usage *total);
void usage_json_figures(struct json *json, const struct usage *usage);
void usage_json_details(struct json *json, const struct recording *recording,
                        const struct group *group, struct grouping grouping);
