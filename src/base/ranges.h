/* Sets of addresses, as ranges in order that neither overlap nor touch. */
#pragma once

#include "base/vector.h"

/** Turns any ranges into such a set. */
void ranges_normalise(struct range_vector *ranges);

/** Takes the set @taken out of the set @ranges, and returns how many addresses that were. */
uint64_t ranges_subtract(struct range_vector *ranges, const struct range_vector *taken);

/** How many addresses of @range are in the set. *@cursor starts at 0, and makes the search linear
 *  for ranges that come in order. */
static inline uint64_t ranges_overlap(const struct range_vector *ranges, struct range range,
                                      size_t *cursor)
{
    while (*cursor < ranges->count && ranges->items[*cursor].end <= range.start)
        ++*cursor;
    uint64_t bytes = 0;
    for (size_t i = *cursor; i < ranges->count && ranges->items[i].start < range.end; i++)
        bytes +=
            min_u64(ranges->items[i].end, range.end) - max_u64(ranges->items[i].start, range.start);
    return bytes;
}

uint64_t ranges_size(const struct range_vector *ranges);

/** Adds @range, which starts no earlier than the last one, to the set. */
void ranges_append(struct range_vector *ranges, struct range range);

/** The range of the set that holds @address, or NULL. */
const struct range *ranges_find(const struct range_vector *ranges, uint64_t address);

/** Appends what @range shares with the set, in order. */
void ranges_within(const struct range_vector *ranges, struct range range, struct range_vector *out);

/** Whether some address of @range is in the set. */
bool ranges_meet(const struct range_vector *ranges, struct range range);

/** The first address after @address at which the set begins or ends, or else UINT64_MAX. */
uint64_t ranges_next_edge(const struct range_vector *ranges, uint64_t address);
