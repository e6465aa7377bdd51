/* The last step of dominators_find: which holders share the objects that no one of them retains. */
#pragma once

#include "analysis/graph/dominators.h"

/** A root, as an edge from its holder's node. A holder has a node for each rank of its roots. */
struct holding {
    uint32_t rank, holder, root, position;
};

DEFINE_VECTOR(holding_vector, struct holding)

struct sharing {
    const struct heap_graph *graph;
    struct strings *strings;
    const struct holding_vector *holdings; /* by position */
    const uint32_t *rank_starts;
};

/** Whether an edge between two positions counts. None leads to a later rank. */
static inline bool same_rank(const uint32_t *rank_starts, uint32_t from, uint32_t to)
{
    enum holder_rank rank = RANK_LOST;
    while (from < rank_starts[rank])
        rank--;
    return to >= rank_starts[rank];
}

/** Makes a top of each object under node 0 or under a holder's node, and adds the shared holders.
 */
void sharing_hang_tops(struct dominators *dominators, const struct sharing *sharing);
