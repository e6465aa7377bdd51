/* Which memory outside the heap may hold a live pointer. */
#pragma once

#include "heaps/heap.h"

/** Appends, in order, the written parts of the mappings that hold data, less the heap's `not_roots`
 *  and the dead parts of its stacks. Objects may lie within them. */
void roots_find_ranges(const struct heap *heap, struct range_vector *out);

/** If the program may keep pointers in @mapping and dowse could not read all of it, says why, as a
 *  clause. Else NULL. */
const char *roots_why_unread(const struct heap *heap, const struct target_mapping *mapping);

/** Whether @mapping is anonymous memory with a guard mapping below it, as many stacks are. */
bool roots_has_guard(const struct target *target, const struct target_mapping *mapping);
