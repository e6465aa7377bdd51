/* What a simulation adds to reports: the totals of its events, and data misses by their blocks. */
#pragma once

#include "analysis/costs/miss_groups.h"
#include "report/json.h"
#include "report/page.h"

/** "1,024 instructions", or for another event "1,024 D1mr". */
struct phrase events_amount(uint64_t count, enum cost_event event);

/** What @event stands for, such as "reads that miss D1". */
const char *events_meaning(enum cost_event event);

/** The misses that tables show unless others are chosen: a bit for each event. */
unsigned events_shown_by_default(const struct simulation *simulation);

/** The object @key, with a member for each event that is counted. */
void events_json(struct json *json, const char *key, const struct simulation *simulation,
                 const struct event_counts *counts);

/** The member "caches": their shapes by name, or null if none were simulated. */
void events_json_caches(struct json *json, const struct simulation *simulation);

/** Each kind of reference with its misses, and the caches. Nothing without a simulation. */
void events_page_totals(struct page *page);

/** The first @limit groups with their fields. */
void events_page_data(struct page *page, const struct miss_groups *groups, struct grouping grouping,
                      size_t limit);
void events_json_data(struct json *json, const struct recording *recording,
                      const struct miss_groups *groups, struct grouping grouping, size_t limit);

/** The member "events" of a group or a part. */
void events_json_misses(struct json *json, const uint64_t counts[DATA_MISS_COUNT]);

/** Appends "struct node.key[]", "offset 24" or the like. It is not yet safe for a terminal. */
void events_append_part(struct buffer *out, const struct recording *recording,
                        const struct data_miss *part);
