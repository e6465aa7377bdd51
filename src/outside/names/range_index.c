#include "names/range_index.h"

/* One stable pass of a radix sort. */
static void sort_by_byte(const struct indexed_range *from, struct indexed_range *to, size_t count,
                         unsigned shift)
{
    uint32_t places[257] = {0};
    for (size_t i = 0; i < count; i++)
        places[(from[i].range.start >> shift & 0xff) + 1]++;
    for (size_t byte = 1; byte < 256; byte++)
        places[byte] += places[byte - 1];
    for (size_t i = 0; i < count; i++)
        to[places[from[i].range.start >> shift & 0xff]++] = from[i];
}

static void sort_by_start(struct range_index *index)
{
    uint64_t varying_bits = 0;
    bool sorted = true;
    for (size_t i = 1; i < index->count; i++) {
        varying_bits |= index->items[i].range.start ^ index->items[0].range.start;
        sorted &= index->items[i - 1].range.start <= index->items[i].range.start;
    }
    if (sorted)
        return;
    struct indexed_range *spare = memory_resize(NULL, index->count, sizeof *spare);
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if (!(varying_bits >> shift & 0xff))
            continue;
        struct indexed_range *from = index->items;
        sort_by_byte(from, spare, index->count, shift);
        index->items = spare;
        spare = from;
    }
    index->capacity = index->count;
    free(spare);
}

/* The entry at or before @at that ends after @address. */
static uint32_t reaching(const struct range_index *index, uint32_t at, uint64_t address)
{
    while (at != NO_INDEX && index->items[at].range.end <= address)
        at = index->items[at].outer;
    return at;
}

void range_index_sort(struct range_index *index)
{
    sort_by_start(index);
    for (uint32_t i = 0; i < index->count; i++)
        index->items[i].outer = reaching(index, i - 1, index->items[i].range.end);
}

/* How many entries start at or before @address. */
static uint32_t count_started(const struct range_index *index, uint64_t address)
{
    return LOWER_BOUND(i, index->count, index->items[i].range.start <= address);
}

const struct indexed_range *range_index_find(const struct range_index *index, uint64_t address)
{
    uint32_t at = reaching(index, count_started(index, address) - 1, address);
    if (at == NO_INDEX)
        return NULL;
    uint64_t start = index->items[at].range.start;
    if (at > 0 && index->items[at - 1].range.start == start)
        at = start ? count_started(index, start - 1) : 0;
    while (index->items[at].range.end <= address)
        at++;
    return &index->items[at];
}

const struct indexed_range *range_index_next(const struct range_index *index,
                                             const struct indexed_range *entry, uint64_t address)
{
    const struct indexed_range *end = index->items + index->count;
    for (const struct indexed_range *next = entry + 1;
         next < end && next->range.start == entry->range.start; next++)
        if (address < next->range.end)
            return next;
    return NULL;
}

const struct indexed_range *range_index_highest(const struct range_index *index, uint64_t address)
{
    const struct indexed_range *highest = NULL;
    for (uint32_t at = count_started(index, address);
         (at = reaching(index, at - 1, address)) != NO_INDEX;)
        if (!highest || index->items[at].value > highest->value)
            highest = &index->items[at];
    return highest;
}

uint64_t range_index_next_start(const struct range_index *index, uint64_t address)
{
    uint32_t next = count_started(index, address);
    return next < index->count ? index->items[next].range.start : UINT64_MAX;
}
