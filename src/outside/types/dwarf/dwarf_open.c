#include "types/dwarf/dwarf_open.h"

#include <string.h>

#include "base/text.h"

static const char section_names[][24] = {
    "",
    ".shstrtab",
    ".debug_info",
    ".debug_types",
    ".debug_abbrev",
    ".debug_addr",
    ".debug_str",
    ".debug_line_str",
    ".debug_str_offsets",
    ".debug_loc",
    ".debug_loclists",
    ".debug_ranges",
    ".debug_rnglists",
};

enum {
    NAMES_SECTION = 1,
    FIRST_DEBUG_SECTION = 2,
    SECTION_COUNT = ARRAY_COUNT(section_names)
};

/* The start of an ELF file that has only those sections. Their contents follow. */
struct headers {
    Elf64_Ehdr file;
    Elf64_Shdr sections[SECTION_COUNT];
    char names[sizeof section_names];
};

static void write_headers(struct headers *headers)
{
    headers->file = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shoff = offsetof(struct headers, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = SECTION_COUNT,
        .e_shstrndx = NAMES_SECTION,
    };
    memcpy(headers->names, section_names, sizeof section_names);
    headers->sections[NAMES_SECTION] =
        (Elf64_Shdr){.sh_name = NAMES_SECTION * sizeof *section_names,
                     .sh_type = SHT_STRTAB,
                     .sh_offset = offsetof(struct headers, names),
                     .sh_size = sizeof section_names};
}

/* Makes an ELF file in memory that holds the debug sections of @file, decompressed. */
static struct error *copy_plainly(struct elf_file *file, struct bytes *out)
{
    struct bytes contents[SECTION_COUNT];
    size_t size_bytes = sizeof(struct headers);
    for (unsigned i = FIRST_DEBUG_SECTION; i < SECTION_COUNT; i++) {
        struct elf_section *section = elf_file_section(file, section_names[i]);
        contents[i] = elf_file_contents(file, section);
        if (section && !contents[i].count && file->damage)
            return error_new("its DWARF cannot be decompressed");
        size_bytes += contents[i].count;
    }
    *out = bytes_map_memory(size_bytes);
    if (!out->count)
        return error_new("there is no memory for its DWARF");

    struct headers *headers = (struct headers *)out->start;
    write_headers(headers);
    size_t offset = sizeof *headers;
    for (unsigned i = FIRST_DEBUG_SECTION; i < SECTION_COUNT; i++) {
        headers->sections[i] = (Elf64_Shdr){.sh_name = i * sizeof *section_names,
                                            .sh_type = SHT_PROGBITS,
                                            .sh_offset = offset,
                                            .sh_size = contents[i].count};
        if (contents[i].count)
            memcpy((char *)headers + offset, contents[i].start, contents[i].count);
        offset += contents[i].count;
    }
    return NULL;
}

struct error *dwarf_open(struct elf_file *file, struct opened_dwarf *out)
{
    *out = (struct opened_dwarf){0};
    bool is_compressed =
        VECTOR_ANY(section, &file->sections,
                   section->flags & SHF_COMPRESSED || starts_with(section->name, ".zdebug"));
    struct error *error = is_compressed ? copy_plainly(file, &out->plain_copy) : NULL;
    if (error)
        return error;
    struct bytes image = out->plain_copy.count ? out->plain_copy : file->image;
    elf_version(EV_CURRENT);
    out->elf = elf_memory((char *)image.start, image.count);
    if (!out->elf)
        return error_new("libelf cannot read it: %s", elf_errmsg(-1));
    out->dwarf = dwarf_begin_elf(out->elf, DWARF_C_READ, NULL);
    return out->dwarf ? NULL : error_new("libdw cannot read it: %s", dwarf_errmsg(-1));
}

void dwarf_close(struct opened_dwarf *opened)
{
    dwarf_end(opened->dwarf);
    elf_end(opened->elf);
    bytes_unmap(&opened->plain_copy);
}
