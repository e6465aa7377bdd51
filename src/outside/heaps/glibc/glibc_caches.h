/* The free chunks that glibc leaves marked as in use: those in fastbins and in threads' caches. */
#pragma once

#include "heaps/glibc/glibc_arena.h"
#include "recording/heap_graph.h"

/** Takes them, and the caches' own chunks, out of the objects of @graph, which has nothing else
 * yet.
 *  @thread_locals are the C library's blocks of thread-local storage. Returns the address of a free
 *  block whose link to the next was overwritten, or 0. */
uint64_t glibc_caches_remove(const struct target *target, const struct glibc_arena_vector *arenas,
                             const struct range_vector *thread_locals, struct heap_graph *graph);
