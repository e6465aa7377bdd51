/* Walks the Haskell stack of this process's calling thread. Haskell code has no unwind tables, but
 * keeps its own stack pointer in rbp, also while it calls C, and every frame there begins with a
 * return address that has the frame's length before it. Freestanding, and never faults. */
#pragma once

#include "base/macros.h"

enum {
    GHC_KNOWN_FRAMES = 512,
    GHC_KNOWN_MEGABLOCKS = 16,
};

struct ghc_known_frame {
    uint64_t code, name;
    uint32_t words; /* the return address included; 0 if this is no frame */
    uint32_t type;
};

/** Each thread needs its own. A zeroed one is ready; zero it again when a module is unloaded. */
struct ghc_walker {
    uint64_t megablocks[GHC_KNOWN_MEGABLOCKS];
    struct ghc_known_frame frames[GHC_KNOWN_FRAMES];
};

/** Whether @address is in a GHC heap. */
bool ghc_walker_finds_heap(struct ghc_walker *walker, uint64_t address);

enum ghc_walk_end {
    GHC_WALK_COMPLETE,
    GHC_WALK_CUT,
    GHC_WALK_BROKEN,
};

struct ghc_walk {
    /** What is to stand for the code at an address, or 0 if no module has code there. */
    uint64_t (*name)(uint64_t code);
    uint64_t *names;
    uint32_t count, capacity;
};

/** Appends the callers from @sp on. It leaves out the frames that only update a thunk or catch an
 *  exception, and a frame that repeats the one before it. */
enum ghc_walk_end ghc_walker_walk(struct ghc_walker *walker, uint64_t sp, struct ghc_walk *walk);
