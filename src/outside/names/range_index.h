/* Finds the range that holds an address, among ranges that may nest, overlap or repeat.
 * Add them all, sort once, then search. A zeroed index is empty. */
#pragma once

#include "base/vector.h"

struct indexed_range {
    struct range range;
    uint32_t value;
    uint32_t outer; /* the nearest earlier entry that ends later, or NO_INDEX */
};

DEFINE_VECTOR(range_index, struct indexed_range)

/** Ignores an empty or inverted range. */
static inline void range_index_add(struct range_index *index, struct range range, uint32_t value)
{
    if (range.start < range.end)
        range_index_push(index, (struct indexed_range){.range = range, .value = value});
}

/** Orders the entries by start. Those with one start stay in the order of their adding. */
void range_index_sort(struct range_index *index);

/** Of the entries that hold @address, the one that starts last, and of several such the one added
 *  first. NULL if none holds it. */
const struct indexed_range *range_index_find(const struct range_index *index, uint64_t address);

/** The next entry after @entry that has the same start and holds @address, or NULL. */
const struct indexed_range *range_index_next(const struct range_index *index,
                                             const struct indexed_range *entry, uint64_t address);

/** Of all the entries that hold @address, the one with the highest value, or NULL. */
const struct indexed_range *range_index_highest(const struct range_index *index, uint64_t address);

/** The first start after @address, or UINT64_MAX. */
uint64_t range_index_next_start(const struct range_index *index, uint64_t address);
