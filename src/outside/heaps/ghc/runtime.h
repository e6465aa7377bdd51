/* The runtime's own structures, found by their shape: a stripped program names none of them. */
#pragma once

#include "heaps/ghc/blocks.h"
#include "heaps/ghc/build.h"
#include "heaps/heap.h"

struct ghc_runtime {
    struct ghc_build build;
    struct range heap; /* empty if the target has no GHC heap, and then so is the rest */
    struct target_module_vector modules;
    struct range stable_pointers;   /* empty if the runtime has yet to start, or has shut down */
    struct u64_vector capabilities; /* in that case, only a static one */
};

/** On an error, which names the version if it can, `heap` is still set. @blocks is the target's
 *  scanned malloc heap. Without it the target may be running, and a runtime that has shut down may
 *  pass for one that has not. */
struct error *ghc_runtime_find(struct ghc_runtime *runtime, struct target *target,
                               const struct heap *blocks);
void ghc_runtime_deinit(struct ghc_runtime *runtime);

bool ghc_is_capability(const struct ghc_runtime *runtime, const struct target *target,
                       uint64_t address);

/** Says that @part of the runtime is not as its version should have it. */
struct error *ghc_runtime_mismatch(const struct ghc_runtime *runtime, const char *part);

/** A copy of one writable mapping. */
struct data_segment {
    uint64_t address;
    uint64_t *words;
    size_t count;
};

DEFINE_VECTOR(data_segment_vector, struct data_segment)

/** Appends what the program may have changed of @module's variables and static closures, or with
 *  @whole all of them. */
void ghc_read_data(const struct target *target, struct range module, bool whole,
                   struct data_segment_vector *out);
void ghc_data_deinit(struct data_segment_vector *segments);
