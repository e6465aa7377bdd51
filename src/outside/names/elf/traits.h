/* Which languages and allocators a file holds, judged without its DWARF. */
#pragma once

#include "names/elf/elf_file.h"

enum file_trait {
    HOLDS_RUST,
    HOLDS_GHC_RUNTIME, /* not merely Haskell code */
    HOLDS_SANITIZER,   /* one that has a heap of its own */
    HOLDS_ALLOCATOR,
    HOLDS_HIDDEN_ALLOCATOR, /* one whose own entry points have no symbols */
    FILE_TRAIT_COUNT
};

/** The name of what the file holds of that kind, such as "jemalloc", or NULL. It works on stripped
 *  files, and may search megabytes. */
const char *traits_find(const struct elf_file *file, enum file_trait trait);

/** Whether GHC compiled some of the file, as its symbols show. */
bool traits_has_haskell(const struct elf_file *file);
