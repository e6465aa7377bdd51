/* The state of glibc's malloc in a target, found by its shape in any version from 2.17 on. */
#pragma once

#include "target/target.h"

enum {
    ARENA_HEAP_BYTES = 64 << 20, /* the alignment and largest size of another arena's heap */

    CHUNK_HEADER_BYTES = 16, /* the size of a free chunk before it, and its own size with flags */
    CHUNK_LEAST_BYTES = 32,
    CHUNK_FOLLOWS_USED = 1,
    CHUNK_IS_MAPPED = 2,
    CHUNK_IN_OTHER_ARENA = 4,
    CHUNK_FLAGS = 7,
};

struct glibc_arena {
    struct range state;    /* its `struct malloc_state` */
    struct range fastbins; /* the heads of those lists; empty from glibc 2.43 on */
    uint64_t top;          /* the chunk of unused space at the end */
    uint64_t next;         /* in the ring of arenas */
    uint64_t system_bytes; /* that it has from the kernel */
    bool is_contiguous;    /* it has only ever moved the break */
};

DEFINE_VECTOR(glibc_arena_vector, struct glibc_arena)

/** Searches @data, a writable mapping of the C library. Before the first malloc there is none. */
bool glibc_arena_find_main(const struct target *target, struct range data, struct glibc_arena *out);

bool glibc_arena_read(const struct target *target, uint64_t address, struct glibc_arena *out);

/** One of the heaps of an arena other than the main one. */
struct glibc_heap {
    uint64_t arena;
    uint64_t first_chunk; /* unless the arena's state comes first */
    uint64_t end, writable_end;
};

/** False if no heap starts at @address. */
bool glibc_arena_read_heap(const struct target *target, uint64_t address, struct glibc_heap *out);

/** Appends the memory that belongs to glibc's malloc: the break from @break_start up, the heaps of
 *  the other arenas, and the main arena's state within @libc, whose list heads point into blocks.
 */
void glibc_find_malloc_memory(const struct target *target, struct range libc, uint64_t break_start,
                              struct range_vector *out);
