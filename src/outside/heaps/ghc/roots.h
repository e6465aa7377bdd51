/* What keeps closures alive: the runtime's threads, its stable pointers and its lists. */
#pragma once

#include "heaps/ghc/closure.h"
#include "heaps/heap.h"

enum ghc_root_kind {
    GHC_ROOT_THREAD,
    GHC_ROOT_FRAME, /* `code` is the frame's info pointer, or 0 if the thread is running */
    GHC_ROOT_STABLE_POINTER,
    GHC_ROOT_CAF, /* `code` is its static closure */
    GHC_ROOT_STATIC_KEY,
    GHC_ROOT_FINALIZER, /* of a weak pointer whose key is dead */
};

struct ghc_root {
    uint64_t value;
    uint64_t place; /* of the word, or of the frame that has it */
    uint64_t code;
    uint64_t thread; /* its TSO, or 0 */
    uint8_t kind;
    bool is_data;  /* it is no closure, and may be the address of a malloc block */
    bool is_guess; /* it is not known whether the word is a pointer, or live */
};

DEFINE_VECTOR(ghc_root_vector, struct ghc_root)

/** The payload of a weak pointer. */
enum {
    WEAK_C_FINALIZERS,
    WEAK_KEY,
    WEAK_VALUE,
    WEAK_FINALIZER,
    WEAK_LINK,
};

struct ghc_roots {
    struct ghc_root_vector all;
    struct u64_vector weaks;
    struct map live_weaks; /* the same, as a set */
    /* The threads, and their STACK closures. Those have no edges: their frames are roots. */
    struct map opened;
    size_t thread_count;
    size_t broken_count; /* of the stacks and lists that could not be read to their end */
};

/** @threads are the system's, for the Haskell threads that they are running. Fails if the runtime
 *  is not laid out as its version should be. */
struct error *ghc_roots_find(struct ghc_roots *roots, struct ghc_reader *reader,
                             const struct root_thread_vector *threads);
void ghc_roots_deinit(struct ghc_roots *roots);

/** The words after the header of an evaluated CAF, a static closure of type IND_STATIC. */
enum {
    CAF_VALUE,
    CAF_LINK,
    CAF_THUNK_INFO,
};

/** Whether a static closure with this link is one that the collector never visits, either since it
 *  leads to no CAF or since it is kept for ever. */
static inline bool ghc_link_is_fixed(uint64_t link)
{
    return link % 4 == 3;
}
