/* The entry points of the allocators that dowse knows, and which of them a module defines. */
#pragma once

#include "probes/process.h"

/** Blocks of one family must not be released as those of another. */
enum family {
    FAMILY_MALLOC,
    FAMILY_NEW,
    FAMILY_NEW_ARRAY
};

/** With a `size` it allocates, or resizes `pointer`. Without one it frees that, or with no
 *  `releaser` gives its size. */
struct allocator_function {
    const char *name;
    uint8_t allocator; /* an `enum allocator`: of its blocks, or of those that it frees */
    /* Which argument holds each, counting from 1; 0 if none does. */
    uint8_t pointer, size, count, alignment, flags, result;
    bool zeroes, is_paged, frees_at_zero;
    const char *releaser;
};

/** False once one function is known to serve two families, as mimalloc's free and delete do. */
extern bool allocator_families_are_apart;

/** During `module_loaded`: has @serve called with the allocator_function of each entry point.
 *  Returns whether there were any. */
bool allocator_symbols_hook(struct engine_module *module, callout_function *serve);

/** Whether the function at @address frees only what came from the known entry points. */
bool allocator_symbols_are_whole(uint64_t address);
