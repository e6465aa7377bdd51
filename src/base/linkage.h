/* Whether the tracker can be preloaded into a program, as its file shows. Freestanding. */
#pragma once

#include <elf.h>

#include "base/bytes.h"
#include "base/text.h"

enum linkage {
    LINKAGE_OTHER, /* it is no 64-bit x86 program, or has a loader that dowse does not know */
    LINKAGE_GLIBC,
    LINKAGE_MUSL,
    LINKAGE_STATIC,        /* with a symbol for malloc */
    LINKAGE_STATIC_OPAQUE, /* stripped, or without a C library */
};

static inline bool linkage_needs_engine(enum linkage linkage)
{
    return linkage == LINKAGE_MUSL || linkage == LINKAGE_STATIC;
}

static inline bool linkage_defines_malloc(struct bytes file, const Elf64_Ehdr *header)
{
    struct bytes table = bytes_slice(file, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr));
    const Elf64_Shdr *sections = (const Elf64_Shdr *)table.start;
    for (size_t i = 0; sections && header->e_shoff % 8 == 0 && i < header->e_shnum; i++) {
        const Elf64_Shdr *symbols = &sections[i];
        if (symbols->sh_type != SHT_SYMTAB || symbols->sh_link >= header->e_shnum ||
            symbols->sh_offset % 8)
            continue;
        const Elf64_Shdr *strings = &sections[symbols->sh_link];
        struct bytes names = bytes_slice(file, strings->sh_offset, strings->sh_size);
        struct cursor in = bytes_cursor(bytes_slice(file, symbols->sh_offset, symbols->sh_size), 0);
        for (const Elf64_Sym *symbol; (symbol = cursor_bytes(&in, sizeof *symbol));) {
            const char *rest = after_prefix(bytes_string(names, symbol->st_name) ?: "", "malloc");
            if (rest && !*rest && symbol->st_shndx != SHN_UNDEF)
                return true;
        }
    }
    return false;
}

/** @file is aligned to 8 bytes. Its first kilobyte is mostly enough to give LINKAGE_GLIBC, and any
 *  other answer needs all of it. */
static inline enum linkage linkage_find(struct bytes file)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)bytes_slice(file, 0, sizeof *header).start;
    if (!header || !starts_with((const char *)header->e_ident, ELFMAG "\2") ||
        header->e_machine != EM_X86_64 || header->e_phoff % 8)
        return LINKAGE_OTHER;
    struct cursor in =
        bytes_cursor(bytes_slice(file, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)), 0);
    for (const Elf64_Phdr *segment; (segment = cursor_bytes(&in, sizeof *segment));) {
        if (segment->p_type != PT_INTERP)
            continue;
        const char *loader =
            bytes_string(bytes_slice(file, segment->p_offset, segment->p_filesz), 0) ?: "";
        if (text_contains(loader, "ld-linux"))
            return LINKAGE_GLIBC;
        return text_contains(loader, "musl") ? LINKAGE_MUSL : LINKAGE_OTHER;
    }
    return linkage_defines_malloc(file, header) ? LINKAGE_STATIC : LINKAGE_STATIC_OPAQUE;
}
