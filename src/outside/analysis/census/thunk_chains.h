/* Chains of Haskell thunks: unevaluated work that waits on other unevaluated work. */
#pragma once

#include "analysis/graph/inspection.h"

/** The chains of which one place in the source made the most. */
struct thunk_chains {
    uint32_t head;   /* of the longest */
    uint32_t member; /* a thunk of it from that place */
    struct amount longest;
    uint64_t chain_count;
    struct amount all;
};

DEFINE_VECTOR(thunk_chains_vector, struct thunk_chains)

/** Lists chains of two thunks or more, the longest first. Each thunk counts in one chain. The
 *  snapshot has its pointers. */
void thunk_chains_find(const struct inspection *inspection, struct thunk_chains_vector *out);
