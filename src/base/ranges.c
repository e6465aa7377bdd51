#include "base/ranges.h"

DEFINE_ORDER(compare_starts, struct range, start)

void ranges_append(struct range_vector *ranges, struct range range)
{
    if (range.start >= range.end)
        return;
    struct range *last = ranges->count ? &ranges->items[ranges->count - 1] : NULL;
    if (last && range.start <= last->end)
        last->end = max_u64(last->end, range.end);
    else
        range_vector_push(ranges, range);
}

void ranges_normalise(struct range_vector *ranges)
{
    VECTOR_SORT(ranges, compare_starts);
    struct range_vector set = {0};
    VECTOR_EACH (range, ranges)
        ranges_append(&set, *range);
    range_vector_deinit(ranges);
    *ranges = set;
}

uint64_t ranges_size(const struct range_vector *ranges)
{
    return VECTOR_SUM(range, ranges, range_size(*range));
}

uint64_t ranges_subtract(struct range_vector *ranges, const struct range_vector *taken)
{
    struct range_vector rest = {0};
    size_t first = 0;
    VECTOR_EACH (range, ranges) {
        while (first < taken->count && taken->items[first].end <= range->start)
            first++;
        uint64_t next = range->start;
        for (size_t i = first; i < taken->count && taken->items[i].start < range->end; i++) {
            ranges_append(&rest, (struct range){next, taken->items[i].start});
            next = taken->items[i].end;
        }
        ranges_append(&rest, (struct range){next, range->end});
    }
    uint64_t bytes = ranges_size(ranges) - ranges_size(&rest);
    range_vector_deinit(ranges);
    *ranges = rest;
    return bytes;
}

static const struct range *first_ending_after(const struct range_vector *ranges, uint64_t address)
{
    size_t at = LOWER_BOUND(i, ranges->count, ranges->items[i].end <= address);
    return at < ranges->count ? &ranges->items[at] : NULL;
}

const struct range *ranges_find(const struct range_vector *ranges, uint64_t address)
{
    const struct range *range = first_ending_after(ranges, address);
    return range && range->start <= address ? range : NULL;
}

void ranges_within(const struct range_vector *ranges, struct range range, struct range_vector *out)
{
    size_t at = LOWER_BOUND(i, ranges->count, ranges->items[i].end <= range.start);
    for (; range.start < range.end && at < ranges->count && ranges->items[at].start < range.end;
         at++)
        range_vector_push(out, range_common(ranges->items[at], range));
}

bool ranges_meet(const struct range_vector *ranges, struct range range)
{
    const struct range *first = first_ending_after(ranges, range.start);
    return first && first->start < range.end;
}

uint64_t ranges_next_edge(const struct range_vector *ranges, uint64_t address)
{
    const struct range *range = first_ending_after(ranges, address);
    if (!range)
        return UINT64_MAX;
    return range->start > address ? range->start : range->end;
}
