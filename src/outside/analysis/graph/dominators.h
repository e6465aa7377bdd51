/* Who retains what. A holder retains an object if every path to the object starts at that holder,
 * and one object retains another if every path to the other passes through it.
 *
 * Roots count in order of rank: one of a later rank holds only what the earlier leave. */
#pragma once

#include "analysis/graph/object_tree.h"
#include "recording/recording.h"

enum holder_rank {
    RANK_FIRM,
    /* A word of a stack or register that is not known to be a pointer, and whose target has been
     * given a type by a pointer that is. Most are left over from calls that have returned. */
    RANK_STALE,
    RANK_WEAK,
    RANK_LOST /* no root at all */
};

enum holder_rank holder_rank_of_root(const struct snapshot *snapshot, uint32_t index);

/** Of the holders that share something, so many are named. */
#define MOST_SHARERS 3

struct holder {
    uint32_t name; /* a string: "g_cache", "g_cache + g_index" or "(lost)" */
    enum holder_rank rank;
    uint32_t sharer_count; /* 0 for a single holder; MOST_SHARERS + 1 stands for any more */
    uint32_t sharers[MOST_SHARERS]; /* earlier holders */
};

DEFINE_VECTOR(holder_vector, struct holder)

struct dominators {
    struct holder_vector holders;
    /* Every object, under its immediate dominator. A top hangs from the index of a holder. */
    struct object_tree tree;
    uint32_t *positions; /* by object */
};

/** The snapshot has its pointers and labels. New names go into @strings, which are its own. */
struct error *dominators_find(const struct snapshot *snapshot, struct strings *strings,
                              struct dominators *out);
void dominators_deinit(struct dominators *dominators);

/** For INVARIANT: each object has one position, after its dominator's or under a holder, and what
 *  the tops retain adds up to the whole heap. */
bool dominators_are_valid(const struct dominators *dominators, const struct heap_graph *graph);

/** By position: what each object retains, itself included. The caller frees the array. */
struct amount *dominators_retained(const struct dominators *dominators,
                                   const struct heap_graph *graph);

/** By position: the holder at the top. The caller frees the array. */
uint32_t *dominators_holders(const struct dominators *dominators);
