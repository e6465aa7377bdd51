/* Which memory outside the heap may hold a live pointer. */
#pragma once

#include "heaps/heap.h"

struct root_range {
    struct range range;
    uint32_t kind; /* ROOT_STACK or ROOT_MEMORY */
    uint32_t tid;
};

DEFINE_VECTOR(root_range_vector, struct root_range)

/** The written parts of writable and anonymous mappings, less the heap's `not_roots`, the dead part
 *  of each stack, and the stacks of threads that have ended. Objects may lie within them. */
void roots_find_ranges(const struct heap *heap, struct root_range_vector *out);

/** Whether @mapping has a guard page below it, as the stacks that glibc makes have. */
bool roots_has_guard(const struct target *target, const struct target_mapping *mapping);
