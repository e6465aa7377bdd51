/* Split DWARF: the .dwo file, or the part of a .dwp package, that a skeleton unit stands for. */
#pragma once

#include "names/dwarf/dwarf_unit.h"
#include "names/elf/debug_files.h"

DEFINE_VECTOR(split_file_vector, struct dwarf_file *)

/** The split files of one module. Zeroed, it has none open. */
struct split_files {
    struct split_file_vector opened;
    struct elf_file *package;
    bool package_sought;
    const char *missing; /* the first .dwo that was not found, or was of another build */
};

/** The unit that completes @skeleton, whose root entry is @root. NULL if it cannot be found. */
struct dwarf_unit *split_files_find(struct split_files *files, const struct debug_finder *finder,
                                    struct dwarf_unit *skeleton, const struct dwarf_entry *root);

void split_files_deinit(struct split_files *files);
