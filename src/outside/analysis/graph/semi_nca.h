/* Immediate dominators from a depth-first search, by the Semi-NCA algorithm of Georgiadis, Tarjan
 * and Werneck, without recursion and in O(m log n) time on every graph. */
#pragma once

#include "base/vector.h"

/** An edge that the search did not follow, between nodes numbered in preorder. */
struct other_edge {
    uint32_t from, to;
};

DEFINE_VECTOR(other_edge_vector, struct other_edge)

/** Node 0 is the root, and @parents gives the search tree. Releases @others. Returns the immediate
 *  dominator of each node, in an array that the caller frees. */
uint32_t *semi_nca(const uint32_t *parents, uint32_t count, struct other_edge_vector *others);
