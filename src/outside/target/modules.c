#include "target/modules.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/elf_note.h"
#include "base/files.h"

DEFINE_CLEANUP(elf_end, Elf)

static bool is_loaded(const struct target *target, const struct target_module *module,
                      const GElf_Phdr *segment)
{
    uint64_t address = module->bias + segment->p_vaddr;
    const struct target_mapping *mapping = target_find_mapping(target, address);
    if (!segment->p_filesz || (mapping && !mapping->path[0]))
        return true; /* some programs copy their code to anonymous huge pages */
    return mapping && strcmp(mapping->path, module->path) == 0 &&
           mapping->file_offset + (address - mapping->range.start) == segment->p_offset;
}

static struct bytes read_build_id(struct target *target, uint64_t address, uint64_t bytes)
{
    uint8_t notes[PAGE_BYTES];
    size_t count = target_read(target, address, notes, min_u64(bytes, sizeof notes));
    struct bytes id = elf_note_build_id((struct bytes){notes, count});
    return (struct bytes){arena_copy(&target->text, id.start, id.count), id.count};
}

static const char *find_live_path(struct target *target, const struct target_mapping *mapping)
{
    if (!mapping->inode)
        return NULL;
    /* The first needs privileges, and the second serves only the program itself. */
    char *paths[] = {
        memory_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, target->pid, mapping->range.start,
                      mapping->range.end),
        memory_format("/proc/%d/exe", target->pid),
        memory_format("/proc/%d/root%s", target->pid, mapping->path),
    };
    const char *found = NULL;
    for (size_t i = 0; i < ARRAY_COUNT(paths); i++) {
        struct stat status;
        /* An overlay file system gives another inode than the mapping shows. */
        bool by_name = i == ARRAY_COUNT(paths) - 1 && !mapping->deleted;
        if (!found && stat(paths[i], &status) == 0 &&
            (i == 0 || by_name || status.st_ino == mapping->inode))
            found = arena_string(&target->text, paths[i], strlen(paths[i]));
        free(paths[i]);
    }
    return found;
}

static bool read_module(struct target *target, const struct target_mapping *first,
                        struct target_module *module)
{
    _Alignas(GElf_Ehdr) char page[PAGE_BYTES];
    AUTO(elf_end)
    Elf *elf = elf_memory(page, target_read(target, first->range.start, page, sizeof page));
    *module = (struct target_module){.path = first->path};
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD)
            continue;
        if (!module->range.end)
            module->bias = first->range.start - (segment.p_vaddr - segment.p_offset);
        if (!is_loaded(target, module, &segment))
            return false;
        module->range =
            (struct range){first->range.start, module->bias + segment.p_vaddr + segment.p_memsz};
    }
    GElf_Phdr segments[PAGE_BYTES / sizeof(Elf32_Phdr)];
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        segments[module->segment_count++] = segment;
        if (segment.p_type == PT_NOTE && !module->build_id.count)
            module->build_id =
                read_build_id(target, module->bias + segment.p_vaddr, segment.p_filesz);
    }
    module->segments = arena_copy(&target->text, segments, module->segment_count * sizeof segment);
    return module->range.start < module->range.end;
}

static void list_modules(struct target *target, bool finds_paths, struct target_module_vector *out)
{
    elf_version(EV_CURRENT);
    uint64_t listed_up_to = 0;
    VECTOR_EACH (mapping, &target->mappings) {
        /* Reading a device's memory could have effects. */
        bool is_file = mapping->path[0] == '/' && !mapping->shared;
        struct target_module module;
        if (mapping->file_offset || mapping->range.start < listed_up_to ||
            !(is_file || strcmp(mapping->path, "[vdso]") == 0) ||
            !read_module(target, mapping, &module))
            continue;
        module.live_path = finds_paths ? find_live_path(target, mapping) : NULL;
        target_module_vector_push(out, module);
        listed_up_to = module.range.end;
    }
}

void target_list_modules(struct target *target, struct target_module_vector *out)
{
    list_modules(target, true, out);
}

void target_list_module_images(struct target *target, struct target_module_vector *out)
{
    list_modules(target, false, out);
}

const Elf64_Phdr *target_module_segment(const struct target_module *module, uint32_t type)
{
    for (size_t i = 0; i < module->segment_count; i++)
        if (module->segments[i].p_type == type)
            return &module->segments[i];
    return NULL;
}

uint32_t target_module_find(const struct target_module_vector *modules, uint64_t address)
{
    const struct target_module *module = VECTOR_FIND_RANGE(modules, range, address);
    return module ? (uint32_t)(module - modules->items) : NO_INDEX;
}

static bool has_segments_of(Elf *elf, const struct target_module *module)
{
    GElf_Phdr segment;
    for (size_t i = 0; i < module->segment_count; i++)
        if (!gelf_getphdr(elf, (int)i, &segment) ||
            memcmp(&segment, &module->segments[i], sizeof segment) != 0)
            return false;
    return true;
}

static struct range find_section_in(const char *path, const struct target_module *module,
                                    const char *name)
{
    struct stat status;
    if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return (struct range){0};
    AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO(elf_end) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0 || !has_segments_of(elf, module))
        return (struct range){0};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) &&
            strcmp(elf_strptr(elf, names, header.sh_name) ?: "", name) == 0)
            return range_at(module->bias + header.sh_addr, header.sh_size);
    return (struct range){0};
}

struct range target_module_find_section(const struct target *target,
                                        const struct target_module *module, const char *name)
{
    AUTO(free) char *program = memory_format("/proc/%d/exe", target->pid);
    AUTO(free) char *rooted = memory_format("/proc/%d/root%s", target->pid, module->path);
    const char *paths[] = {module->live_path, module->path, rooted, program};
    struct range found = {0};
    for (size_t i = 0; i < ARRAY_COUNT(paths) && !found.end; i++)
        found = find_section_in(paths[i], module, name);
    return found;
}
