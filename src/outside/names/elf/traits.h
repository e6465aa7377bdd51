/* Which languages and allocators a file holds, judged without its DWARF. */
#pragma once

#include "names/elf/elf_file.h"
#include "names/symbolizer.h"

struct module_traits traits_of(const struct elf_file *file);

/** Whether GHC compiled some of the file, as its symbols show. */
bool traits_has_haskell(const struct elf_file *file);

/** Whether the file was built with a sanitizer that has a heap of its own. */
bool traits_has_sanitizer(const struct elf_file *file);
