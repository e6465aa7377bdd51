/* The heap of an untouched process or a core: its objects are the chunks that glibc's malloc has in
 * use, at their usable sizes. */
#pragma once

#include "heaps/glibc/glibc_chunks.h"
#include "target/modules.h"

/** How far the objects can be trusted. */
struct untracked_findings {
    bool has_main_arena; /* else malloc was never called, is not glibc's, or its state is missing */
    uint64_t damage_count, skipped_bytes, missing_bytes; /* as in a chunk_walk */
    struct chunk_damage first_damage;
    uint64_t broken_free_block;       /* whose link was overwritten, or 0 */
    uint64_t owned_bytes, seen_bytes; /* from the kernel: by malloc's own count, and by the walk */
};

/** Whether the module is a shared glibc, by its name. */
bool untracked_is_libc(const struct target_module *module);

/** Fills the graph's objects, and adds the allocator's memory to `not_roots`. */
struct untracked_findings untracked_heap_read(struct heap *heap,
                                              const struct target_module_vector *modules);
