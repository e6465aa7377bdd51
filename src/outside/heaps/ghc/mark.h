/* Finds the live closures, as a major collection would, and numbers them in order of address. */
#pragma once

#include "heaps/ghc/roots.h"

/** A weak pointer is held by its key alone, whatever else points to it. It holds its value while
 * the key lives, and its finalizer until that has run. These edges are in no closure's words. */
struct weak_edge {
    uint64_t source, pointer;
};

DEFINE_VECTOR(weak_edge_vector, struct weak_edge)

/** A cell stands for 64 words of the heap. */
enum {
    CELL_BYTES = 512
};

struct ghc_marks {
    struct range span;
    size_t cell_count;
    uint64_t *bits;   /* one for the start of each live closure */
    uint32_t *before; /* for each cell and for the end, how many closures come before it */
    uint64_t count;
    struct ghc_info_vector infos;       /* of the live closures, by their `type_number` */
    struct weak_edge_vector weak_edges; /* by source */
    uint64_t undecodable_count;         /* of pointers that led to no closure */
};

/** Adds to @roots the CAFs and finalizers that turn out to be live. */
void ghc_mark(struct ghc_marks *marks, struct ghc_reader *reader, struct ghc_roots *roots);
void ghc_marks_deinit(struct ghc_marks *marks);

static inline bool ghc_is_marked(const struct ghc_marks *marks, uint64_t address)
{
    uint64_t word = (address - marks->span.start) / 8;
    return range_contains(marks->span, address) && marks->bits[word / 64] >> (word % 64) & 1;
}

/** The number of the live closure that @pointer stands for, or NO_INDEX. */
static inline uint32_t ghc_number(const struct ghc_marks *marks, struct ghc_memory *memory,
                                  uint64_t pointer)
{
    if (!ghc_is_marked(marks, pointer) &&
        !ghc_is_marked(marks, pointer = ghc_resolve(memory, pointer)))
        return NO_INDEX;
    uint64_t word = (pointer - marks->span.start) / 8;
    return marks->before[word / 64] +
           __builtin_popcountll(marks->bits[word / 64] & ((UINT64_C(1) << (word % 64)) - 1));
}

/** Reads a closure for the graph, in which the stack of a live thread points to nothing. */
static inline bool ghc_read_object(struct ghc_reader *reader, const struct ghc_roots *roots,
                                   uint64_t address, struct ghc_closure *out)
{
    bool is_read = ghc_read_closure(reader, address, out);
    if (likely(!out->info || out->info->type != GHC_STACK) ||
        map_find(&roots->opened, address, 0) == NO_INDEX)
        return is_read;
    uint64_t sp;
    *out = (struct ghc_closure){
        .info = out->info, .bytes = ghc_stack_room(reader->memory, address, &sp).end - address};
    return true;
}
