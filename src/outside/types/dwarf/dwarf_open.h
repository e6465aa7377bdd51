/* Opens libdw on a file that `names` has read. Compressed sections go through `names` too, so that
 * their decompression is cached and every compression is understood. */
#pragma once

#include <elfutils/libdw.h>

#include "names/elf/elf_file.h"

struct opened_dwarf {
    Dwarf *dwarf; /* NULL unless it was opened */
    Elf *elf;
    struct bytes plain_copy; /* none if libdw reads the file itself */
};

/** @file must outlive @out, which needs dwarf_close even after an error. */
struct error *dwarf_open(struct elf_file *file, struct opened_dwarf *out);
void dwarf_close(struct opened_dwarf *opened);
