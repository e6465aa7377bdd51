/* Opens libdw on sections that `names` has read, so that their decompression is cached and every
 * compression is understood. */
#pragma once

#include <elfutils/libdw.h>

#include "names/elf/elf_file.h"

struct opened_dwarf {
    Dwarf *dwarf; /* NULL if the file has no usable DWARF */
    Elf *elf;
    void *headers;
};

/** @file must outlive the result. */
struct opened_dwarf dwarf_open(struct elf_file *file);
void dwarf_close(struct opened_dwarf *opened);
