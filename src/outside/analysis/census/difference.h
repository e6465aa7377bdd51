/* What changed between two censuses that have the same keys. */
#pragma once

#include "analysis/census/census.h"

struct change {
    const struct census *census; /* whose strings the keys are: the newer, if it has the row */
    struct census_key keys[MOST_CENSUS_KEYS];
    struct amount old, new;
    uint64_t retained_bytes; /* of the new row */
};

DEFINE_VECTOR(change_vector, struct change)

/** Lists the rows that differ, from the largest growth to the largest fall. Keys are the same if
 *  their names are, unless either census has that name with several details; so a function that
 *  moved to another file or library is still itself. */
void census_compare(const struct census *old, const struct census *new, struct change_vector *out);

static inline int64_t change_bytes(const struct change *change)
{
    return (int64_t)(change->new.bytes - change->old.bytes);
}

static inline int64_t change_blocks(const struct change *change)
{
    return (int64_t)(change->new.blocks - change->old.blocks);
}
