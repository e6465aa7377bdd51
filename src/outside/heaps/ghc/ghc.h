/* Adds the live closures of a Haskell program to the graph of its malloc heap. */
#pragma once

#include "base/strings.h"
#include "heaps/ghc/runtime.h"
#include "heaps/heap.h"
#include "names/symbolizer.h"
#include "recording/snapshot.h"

/** Where names come from, and where they go. */
struct ghc_naming {
    struct strings *strings;
    /** The symbolizer for the module at @address, with its load bias; or NULL. */
    struct symbolizer *(*find_module)(void *context, uint64_t address, uint64_t *bias);
    void *context;
    bool with_contents; /* the user asked for the program's data to be kept */
};

/** How far the result can be trusted. */
struct ghc_outcome {
    bool is_approximate; /* the program was not at a safe point */
    bool has_compressed_provenance;
    uint64_t undecodable_count;
};

/** The runtime has stable pointers, and its heap was among the scanner's `not_roots`. @heap gives
 *  the target and its threads. Without @naming, types and roots get no names. An error that comes
 *  from the runtime's layout leaves the snapshot as it was. */
struct error *ghc_join(struct snapshot *snapshot, const struct ghc_runtime *runtime,
                       const struct heap *heap, const struct ghc_naming *naming,
                       struct ghc_outcome *out);

/** Takes those words out of the roots and edges of a snapshot that has no closures yet. */
void ghc_drop_leftovers(struct snapshot *snapshot, const struct ghc_runtime *runtime,
                        const struct target *target);
