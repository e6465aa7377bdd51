/* Tells the interior pointers that own a block, by some language's or library's convention, from
 * those that may point there by chance. */
#pragma once

#include "heaps/heap.h"

struct interior_pointer {
    uint64_t address;
    uint32_t object;
    uint32_t place; /* in the graph's edges or roots */
    bool is_root;
};

DEFINE_VECTOR(interior_vector, struct interior_pointer)

/** False if no convention could apply, whatever the block holds. */
bool interior_may_own(const struct heap *heap, uint32_t object, uint64_t address);

/** Clears EDGE_INTERIOR from those of @pointers that own their block. Reorders them. */
void interior_resolve(const struct heap *heap, struct interior_vector *pointers);
