/* The entries of the procedure linkage table of an x86 file, which have no symbols. */
#pragma once

#include "names/elf/elf_file.h"

struct plt_entry {
    struct range range;
    const char *callee; /* or NULL if a resolver in this file picks it */
    uint64_t resolver;
};

DEFINE_VECTOR(plt_entry_vector, struct plt_entry)

bool plt_is_section(const struct elf_section *section);

/** Appends each entry whose callee the relocations name. @with_slots, each such slot of the GOT
 *  follows, through which code may call without an entry. */
void plt_list(const struct elf_file *file, bool with_slots, struct plt_entry_vector *out);
