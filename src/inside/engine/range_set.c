#include "engine/range_set.h"

#include <string.h>

#include "base/search.h"
#include "engine/engine.h"
#include "engine/message.h"

void range_set_init(struct range_set *set, size_t capacity)
{
    *set = (struct range_set){engine_allocate(capacity * sizeof *set->items), 0, capacity};
}

/* The first range that ends after @address. */
static size_t search(const struct range_set *set, uint64_t address)
{
    return LOWER_BOUND(i, set->count, set->items[i].end <= address);
}

struct range range_set_first(const struct range_set *set, struct range range)
{
    size_t i = search(set, range.start);
    if (i == set->count || set->items[i].start >= range.end || range.start >= range.end)
        return (struct range){range.end, range.end};
    return range_common(range, set->items[i]);
}

void range_set_assign(struct range_set *set, struct range range, bool is_member)
{
    if (range.start >= range.end || (!is_member && !range_set_overlaps(set, range)))
        return;
    size_t first = search(set, range.start - (range.start > 0)), end = first;
    struct range whole = range;
    for (; end < set->count && set->items[end].start <= range.end; end++)
        whole = (struct range){min_u64(whole.start, set->items[end].start),
                               max_u64(whole.end, set->items[end].end)};
    struct range parts[2];
    size_t count = 0;
    if (is_member)
        parts[count++] = whole;
    if (!is_member && whole.start < range.start)
        parts[count++] = (struct range){whole.start, range.start};
    if (!is_member && range.end < whole.end)
        parts[count++] = (struct range){range.end, whole.end};
    if (set->count + count > set->capacity)
        message_fatal("the program has too many mappings");
    memmove(&set->items[first + count], &set->items[end], (set->count - end) * sizeof whole);
    memcpy(&set->items[first], parts, count * sizeof whole);
    set->count += count - (end - first);
}
