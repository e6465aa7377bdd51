#include "engine/load/modules.h"

#include <dwarf.h>
#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/elf_note.h"
#include "base/search.h"
#include "base/syscall.h"
#include "engine/cache/regions.h"
#include "engine/engine.h"
#include "engine/load/image.h"
#include "engine/services/wrappers.h"
#include "ledger/writer/footprint.h"

enum {
    MODULES_MAX = 1 << 13
};

static struct engine_module *modules;
static _Atomic uint32_t module_count, last_found;

struct engine_module *modules_find(uint64_t address)
{
    uint32_t count = module_count, i = atomic_load_explicit(&last_found, memory_order_relaxed);
    for (uint32_t tried = 0; tried < count; tried++, i = i + 1 < count ? i + 1 : 0) {
        if (modules[i].is_loaded && range_contains(modules[i].code, address)) {
            if (tried)
                atomic_store_explicit(&last_found, i, memory_order_relaxed);
            return &modules[i];
        }
    }
    return NULL;
}

/* Every linker writes this header, followed by pairs of a function and its entry, in order. */
struct search_table {
    uint8_t version, frame_encoding, count_encoding, table_encoding;
    uint32_t frame, count;
    int32_t pairs[][2];
};

struct range module_function_around(const struct engine_module *module, uint64_t address)
{
    const struct search_table *table = (const struct search_table *)module->tables.eh_frame_hdr;
    struct search_table header;
    if (!table || !program_read(&header, (uintptr_t)table, sizeof header) || header.version != 1 ||
        header.count_encoding != DW_EH_PE_udata4 ||
        header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
        (uintptr_t)&table->pairs[header.count] > module->tables.memory.end)
        return (struct range){0};
    int64_t wanted = address - (uintptr_t)table;
    size_t low = LOWER_BOUND(i, header.count, table->pairs[i][0] <= wanted);
    if (!low)
        return (struct range){0};
    return (struct range){(uintptr_t)table + table->pairs[low - 1][0],
                          low < header.count ? (uintptr_t)table + table->pairs[low][0]
                                             : module->code.end};
}

bool module_has_function_at(const struct engine_module *module, uint64_t address)
{
    struct cfi_row row;
    return module_function_around(module, address).start == address &&
           cfi_find_row(&module->tables, address, &row) && row.frame_base.how == CFI_IS_REGISTER &&
           row.frame_base.base == CFI_RSP && row.frame_base.offset == 8;
}

static const Elf64_Shdr *section_at(const struct engine_module *module, unsigned index)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)module->file.start;
    uint64_t offset = header->e_shoff + index * sizeof(Elf64_Shdr);
    return index < header->e_shnum
               ? (const Elf64_Shdr *)bytes_slice(module->file, offset, sizeof(Elf64_Shdr)).start
               : NULL;
}

static struct bytes section_bytes(const struct engine_module *module, const Elf64_Shdr *section)
{
    return section ? bytes_slice(module->file, section->sh_offset, section->sh_size)
                   : (struct bytes){0};
}

struct range module_section(const struct engine_module *module, const char *name)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)module->file.start;
    struct bytes names = section_bytes(module, section_at(module, header->e_shstrndx));
    const Elf64_Shdr *section;
    for (unsigned i = 0; (section = section_at(module, i)); i++) {
        const char *own = bytes_string(names, section->sh_name);
        if (own && strcmp(own, name) == 0)
            return range_at(module->bias + section->sh_addr, section->sh_size);
    }
    return (struct range){0};
}

const char *module_soname(const struct engine_module *module)
{
    const Elf64_Shdr *section;
    for (unsigned i = 0; (section = section_at(module, i)); i++) {
        if (section->sh_type != SHT_DYNAMIC)
            continue;
        struct bytes names = section_bytes(module, section_at(module, section->sh_link));
        struct cursor in = bytes_cursor(section_bytes(module, section), 0);
        for (const Elf64_Dyn *entry; (entry = cursor_bytes(&in, sizeof *entry));)
            if (entry->d_tag == DT_SONAME)
                return bytes_string(names, entry->d_un.d_val);
    }
    return NULL;
}

uint64_t module_import_slot(const struct engine_module *module, const char *name)
{
    const Elf64_Shdr *section;
    for (unsigned i = 0; (section = section_at(module, i)); i++) {
        const Elf64_Shdr *table = section_at(module, section->sh_link);
        if (section->sh_type != SHT_RELA || !table || table->sh_type != SHT_DYNSYM)
            continue;
        struct cursor in = bytes_cursor(section_bytes(module, section), 0);
        struct bytes symbols = section_bytes(module, table);
        struct bytes names = section_bytes(module, section_at(module, table->sh_link));
        for (const Elf64_Rela *entry; (entry = cursor_bytes(&in, sizeof *entry));) {
            if (ELF64_R_TYPE(entry->r_info) != R_X86_64_GLOB_DAT)
                continue;
            const Elf64_Sym *symbol =
                (const Elf64_Sym *)bytes_slice(symbols, ELF64_R_SYM(entry->r_info) * sizeof *symbol,
                                               sizeof *symbol)
                    .start;
            const char *own = symbol ? bytes_string(names, symbol->st_name) : NULL;
            if (own && strcmp(own, name) == 0)
                return module->bias + entry->r_offset;
        }
    }
    return 0;
}

void module_each_symbol(struct engine_module *module,
                        void (*visit)(struct engine_module *, const struct module_symbol *))
{
    const Elf64_Shdr *section;
    for (unsigned i = 0; (section = section_at(module, i)); i++) {
        struct bytes names = section_bytes(module, section_at(module, section->sh_link));
        if ((section->sh_type != SHT_DYNSYM && section->sh_type != SHT_SYMTAB) ||
            !bytes_string(names, 0))
            continue;
        struct cursor in = bytes_cursor(section_bytes(module, section), 0);
        for (const Elf64_Sym *symbol; (symbol = cursor_bytes(&in, sizeof *symbol));)
            if (symbol->st_shndx != SHN_UNDEF && symbol->st_name < names.count)
                visit(module,
                      &(struct module_symbol){(const char *)names.start + symbol->st_name,
                                              module->bias + symbol->st_value, symbol->st_size,
                                              ELF64_ST_TYPE(symbol->st_info)});
    }
}

static struct cursor segments_of(struct bytes file)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)bytes_slice(file, 0, sizeof *header).start;
    return header && image_is_loadable(header)
               ? bytes_cursor(
                     bytes_slice(file, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)), 0)
               : (struct cursor){0};
}

static void read_build_id(struct engine_module *module, const Elf64_Phdr *segment)
{
    struct bytes id =
        elf_note_build_id(bytes_slice(module->file, segment->p_offset, segment->p_filesz));
    if (id.count && id.count <= sizeof module->build_id) {
        module->build_id_bytes = id.count;
        memcpy(module->build_id, id.start, id.count);
    }
}

static void widen(struct range *range, uint64_t start, uint64_t bytes)
{
    range->start = range->end ? min_u64(range->start, start) : start;
    range->end = max_u64(range->end, start + bytes);
}

static void read_segments(struct engine_module *module)
{
    struct cursor in = segments_of(module->file);
    for (const Elf64_Phdr *segment; (segment = cursor_bytes(&in, sizeof *segment));) {
        uint64_t start = module->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD)
            widen(&module->tables.memory, start, segment->p_memsz);
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
            widen(&module->code, start, segment->p_memsz);
        if (segment->p_type == PT_GNU_EH_FRAME)
            module->tables.eh_frame_hdr = start;
        if (segment->p_type == PT_NOTE)
            read_build_id(module, segment);
    }
}

/* The loader has mapped all of the program by now. Libraries always have an index of their own. */
static void index_static_program(struct engine_module *module)
{
    struct range section = module_section(module, ".eh_frame");
    if (!module_count && !module->tables.eh_frame_hdr && section.start < section.end &&
        section.end <= module->tables.memory.end)
        cfi_make_index(&module->tables, section, engine_allocate(range_size(section)));
}

static void add(struct engine_module *wanted, int fd)
{
    if (fd >= 0)
        raw_path_of(fd, wanted->path, sizeof wanted->path);
    modules = modules ?: engine_allocate(MODULES_MAX * sizeof *modules);
    read_segments(wanted);
    index_static_program(wanted);
    modules_remove(wanted->code);
    uint32_t i = 0;
    while (i < module_count && modules[i].is_loaded)
        i++;
    if (i == MODULES_MAX)
        return;
    modules[i] = *wanted;
    modules[i].is_loaded = true;
    module_count += i == module_count;
    PROBE_TELL(module_loaded, &modules[i]);
    wrappers_module_loaded(&modules[i]);
    modules[i].file = (struct bytes){0};
}

static bool find_bias(struct engine_module *module, uint64_t address, uint64_t offset)
{
    struct cursor in = segments_of(module->file);
    for (const Elf64_Phdr *segment; (segment = cursor_bytes(&in, sizeof *segment));) {
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            align_down(segment->p_offset, PAGE_BYTES) == offset) {
            module->bias = address - align_down(segment->p_vaddr, PAGE_BYTES);
            return true;
        }
    }
    return false;
}

static struct bytes map_file(int fd)
{
    struct stat status;
    if (RAW_SYSCALL(fstat, fd, (long)&status) != 0 || !S_ISREG(status.st_mode))
        return (struct bytes){0};
    long address = footprint_map(0, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    return address < 0 ? (struct bytes){0} : (struct bytes){(void *)address, status.st_size};
}

static void unmap_file(struct bytes file)
{
    footprint_unmap(range_at((uintptr_t)file.start, file.count), false);
}

void modules_add_mapping(uint64_t address, int fd, uint64_t offset, bool is_loader)
{
    struct engine_module module = {.is_loader = is_loader, .file = map_file(fd)};
    if (find_bias(&module, address, offset)) {
        const struct engine_module *known = modules_find(address);
        if (!known || known->bias != module.bias)
            add(&module, fd);
    }
    unmap_file(module.file);
}

void modules_add_vdso(uint64_t address)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)address;
    uint64_t bytes = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
    regions_map(pages_at(address, bytes), PROT_EXEC, false);
    add(&(struct engine_module){.bias = address,
                                .file = {(const uint8_t *)header, bytes},
                                .path = "linux-vdso.so.1"},
        -1);
}

void modules_add_engine(void)
{
    extern const char __ehdr_start[], __etext[];
    struct range own = {(uintptr_t)__ehdr_start, align_up((uintptr_t)__etext, PAGE_BYTES)};
    engine_lock();
    if (!regions_is_executable(own.start)) {
        regions_map(own, PROT_EXEC, false);
        long fd = RAW_SYSCALL(open, (long)engine.own_path, O_RDONLY | O_CLOEXEC);
        struct engine_module module = {.is_engine = true, .bias = own.start, .file = map_file(fd)};
        if (module.file.start)
            add(&module, fd);
        unmap_file(module.file);
        RAW_SYSCALL(close, fd);
    }
    engine_unlock();
}

void modules_revisit(void (*visit)(struct engine_module *))
{
    for (struct engine_module *module = modules; module < modules + module_count; module++) {
        if (!module->is_loaded || module->file.start || module->path[0] != '/')
            continue;
        long fd = RAW_SYSCALL(open, (long)module->path, O_RDONLY | O_CLOEXEC);
        struct engine_module again = {.bias = module->bias, .file = map_file(fd)};
        RAW_SYSCALL(close, fd);
        read_segments(&again);
        module->file = again.file;
        if (again.code.end == module->code.end &&
            memcmp(again.build_id, module->build_id, sizeof again.build_id) == 0)
            visit(module);
        module->file = (struct bytes){0};
        unmap_file(again.file);
    }
}

void modules_remove(struct range range)
{
    for (struct engine_module *module = modules; module < modules + module_count; module++) {
        if (!module->is_loaded || module->code.start < range.start || module->code.end > range.end)
            continue;
        PROBE_TELL(module_unloaded, module);
        wrappers_module_unloaded(module);
        module->is_loaded = false;
    }
}
