/* The engine's own file will not do for gdb: its symbols would be confused with the program's, and
 * `step` would go into its source. This one has only its unwind table and the routines' names. */
#include <string.h>
#include <unistd.h>

#include "capture/gdb/libraries.h"
#include "capture/run/launch.h"
#include "ledger/layout/command.h"
#include "names/elf/eh_frame.h"

#define ROUTINES_FILE_NAME "dowse-routines"

enum {
    SECTION_TEXT = 1,
    SECTION_UNWIND,
    SECTION_SYMBOLS,
    SECTION_NAMES,
    SECTION_COUNT
};

struct routines_file {
    struct buffer image, symbols, names;
    Elf64_Shdr sections[SECTION_COUNT];
};

static uint32_t add_name(struct routines_file *file, const char *name)
{
    size_t offset = file->names.count;
    buffer_append(&file->names, name, strlen(name) + 1);
    return offset;
}

static void pad(struct buffer *image)
{
    while (image->count % 16)
        buffer_push(image, 0);
}

static void add_contents(struct routines_file *file, unsigned section, const void *bytes,
                         size_t count)
{
    pad(&file->image);
    file->sections[section].sh_offset = file->image.count;
    file->sections[section].sh_size = count;
    buffer_append(&file->image, bytes, count);
}

static void add_symbols(struct routines_file *file, const struct elf_file *engine,
                        struct range text, struct debuggee *debuggee)
{
    uint64_t start = debuggee->live->watched->ledger->header->layout.tracker.start;
    int64_t count = debuggee_order(debuggee, (struct debug_order){.verb = ORDER_ROUTINES});
    struct debug_routine *routines = debuggee->data.routines;
    count = count < 0 ? 0 : (int64_t)min_u64(count, ARRAY_COUNT(debuggee->data.routines));
    uint32_t other = add_name(file, "dowse_routine");
    SCOPED(range_index_deinit) struct range_index functions = {0};
    eh_frame_index(engine, &functions);
    buffer_append(&file->symbols, &(Elf64_Sym){0}, sizeof(Elf64_Sym));
    VECTOR_EACH (function, &functions) {
        int64_t i = 0;
        while (i < count && routines[i].address - start != function->range.start)
            i++;
        if (i < count)
            routines[i].name[sizeof routines[i].name - 1] = '\0';
        Elf64_Sym symbol = {.st_name = i < count ? add_name(file, routines[i].name) : other,
                            .st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC),
                            .st_shndx = SECTION_TEXT,
                            .st_value = function->range.start,
                            .st_size = range_size(function->range)};
        if (range_contains(text, function->range.start))
            buffer_append(&file->symbols, &symbol, sizeof symbol);
    }
}

static void lay_out(struct routines_file *file, const struct elf_section *text,
                    const struct elf_section *unwind)
{
    Elf64_Shdr *sections = file->sections;
    sections[SECTION_TEXT] = (Elf64_Shdr){.sh_name = add_name(file, ".text"),
                                          .sh_type = SHT_PROGBITS,
                                          .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                                          .sh_addr = text->addresses.start};
    sections[SECTION_UNWIND] = (Elf64_Shdr){.sh_name = add_name(file, ".eh_frame"),
                                            .sh_type = SHT_PROGBITS,
                                            .sh_flags = SHF_ALLOC,
                                            .sh_addr = unwind->addresses.start};
    sections[SECTION_SYMBOLS] = (Elf64_Shdr){.sh_name = add_name(file, ".symtab"),
                                             .sh_type = SHT_SYMTAB,
                                             .sh_link = SECTION_NAMES,
                                             .sh_info = file->symbols.count / sizeof(Elf64_Sym),
                                             .sh_entsize = sizeof(Elf64_Sym)};
    sections[SECTION_NAMES] =
        (Elf64_Shdr){.sh_name = add_name(file, ".strtab"), .sh_type = SHT_STRTAB};
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof header,
        .e_shentsize = sizeof *sections,
        .e_shnum = SECTION_COUNT,
        .e_shstrndx = SECTION_NAMES};
    buffer_append(&file->image, &header, sizeof header);
    add_contents(file, SECTION_TEXT, text->stored.start, text->stored.count);
    add_contents(file, SECTION_UNWIND, unwind->stored.start, unwind->stored.count);
    add_contents(file, SECTION_SYMBOLS, file->symbols.items, file->symbols.count);
    add_contents(file, SECTION_NAMES, file->names.items, file->names.count);
    pad(&file->image);
    header.e_shoff = file->image.count;
    buffer_append(&file->image, sections, sizeof file->sections);
    memcpy(file->image.items, &header, sizeof header);
}

static void routines_file_deinit(struct routines_file *file)
{
    buffer_deinit(&file->image);
    buffer_deinit(&file->symbols);
    buffer_deinit(&file->names);
}

char *routines_file_provide(struct debuggee *debuggee)
{
    if (!debuggee->live)
        return NULL;
    AUTO(free) char *path = memory_format("%s/" ROUTINES_FILE_NAME, debuggee->folder);
    if (access(path, R_OK) == 0)
        return TAKE(path);
    AUTO(free) char *engine_path = NULL;
    error_destroy(launch_find_own_file(ENGINE_FILE_NAME, &engine_path));
    AUTO(elf_file_destroy) struct elf_file *engine = engine_path ? elf_file_try(engine_path) : NULL;
    const struct elf_section *text = engine ? elf_file_section(engine, ".text") : NULL;
    const struct elf_section *unwind = engine ? elf_file_section(engine, ".eh_frame") : NULL;
    if (!text || !unwind)
        return NULL;
    SCOPED(routines_file_deinit) struct routines_file file = {0};
    add_name(&file, "");
    add_symbols(&file, engine, text->addresses, debuggee);
    lay_out(&file, text, unwind);
    struct bytes image = {(const uint8_t *)file.image.items, file.image.count};
    return libraries_write_file(path, image) ? TAKE(path) : NULL;
}
