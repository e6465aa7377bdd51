#include "types/dwarf/dwarf_open.h"

#include <string.h>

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
    SECTION_COUNT = ARRAY_COUNT(section_names)
};

/* An ELF file whose debug sections are empty, until libelf is told where their contents are. */
struct headers {
    Elf64_Ehdr file;
    Elf64_Shdr sections[SECTION_COUNT];
    char names[sizeof section_names];
};

static struct headers *create_headers(void)
{
    struct headers *headers = NEW(struct headers);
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
    for (unsigned i = NAMES_SECTION; i < SECTION_COUNT; i++)
        headers->sections[i] = (Elf64_Shdr){.sh_name = i * sizeof *section_names,
                                            .sh_type = SHT_PROGBITS,
                                            .sh_offset = offsetof(struct headers, names)};
    headers->sections[NAMES_SECTION].sh_type = SHT_STRTAB;
    headers->sections[NAMES_SECTION].sh_size = sizeof section_names;
    return headers;
}

struct opened_dwarf dwarf_open(struct elf_file *file)
{
    elf_version(EV_CURRENT);
    struct opened_dwarf opened = {.headers = create_headers()};
    opened.elf = elf_memory(opened.headers, sizeof(struct headers));
    for (unsigned i = NAMES_SECTION + 1; i < SECTION_COUNT; i++) {
        struct bytes contents = elf_file_contents(file, elf_file_section(file, section_names[i]));
        Elf_Data *data = elf_getdata(elf_getscn(opened.elf, i), NULL);
        if (!data)
            return opened;
        data->d_buf = (void *)contents.start;
        data->d_size = contents.count;
    }
    opened.dwarf = dwarf_begin_elf(opened.elf, DWARF_C_READ, NULL);
    return opened;
}

void dwarf_close(struct opened_dwarf *opened)
{
    dwarf_end(opened->dwarf);
    elf_end(opened->elf);
    free(opened->headers);
}
