/* Data that the heap holds more than once. Equal size and equal 64-bit hash count as equal. */
#pragma once

#include "analysis/graph/inspection.h"

struct duplicate {
    uint32_t object; /* one of the copies */
    uint32_t text;   /* how it begins, a string; or NO_STRING */
    uint64_t bytes;  /* of one copy */
    uint64_t copies;
};

DEFINE_VECTOR(duplicate_vector, struct duplicate)

static inline uint64_t duplicate_waste(const struct duplicate *duplicate)
{
    return duplicate->bytes * (duplicate->copies - 1);
}

/** Looks at the Haskell strings and byte arrays, and where the snapshot has their data, at the
 *  blocks that hold no pointer; but only at those in the bit set @counted, unless it is NULL. Lists
 *  the most wasteful first. The snapshot has been read whole. */
void duplicates_find(const struct inspection *inspection, const uint64_t *counted,
                     struct duplicate_vector *out);
