/* glibc's own structures in a target, found by their shape: a stripped libc names none of them. */
#pragma once

#include "target/target.h"

/** Appends the memory that belongs to glibc's malloc: the break from @break_start up, the heaps of
 *  the other arenas, and the main arena's state within @libc, whose list heads point into blocks.
 */
void glibc_find_malloc_memory(const struct target *target, struct range libc, uint64_t break_start,
                              struct range_vector *out);
