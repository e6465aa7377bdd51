#include "tracker/modules.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/elf_note.h"
#include "base/syscall.h"
#include "base/text.h"
#include "tracker/linked.h"
#include "tracker/sampler.h"

/* The modules that stacks have passed through. An entry whose link map is NULL is free. */
static struct loaded_module {
    const struct link_map *_Atomic link_map;
    _Atomic uint32_t number; /* in the ledger; 0 while the entry is being filled */
} loaded[LEDGER_MODULES_MAX];
static _Atomic uint32_t loaded_count;

bool modules_find(uint64_t pc, struct code_module *out)
{
    struct dl_find_object object;
    if (_dl_find_object((void *)pc, &object) != 0)
        return false;
    /* Of a program with gaps between its segments, the loader gives only the segment with @pc. Its
     * tables are in another, and as trustworthy as its code. */
    struct range memory = {(uintptr_t)object.dlfo_map_start, (uintptr_t)object.dlfo_map_end};
    if (object.dlfo_eh_frame && !range_contains(memory, (uintptr_t)object.dlfo_eh_frame))
        memory = (struct range){PAGE_BYTES, UINT64_C(1) << BLOCK_ADDRESS_BITS};
    *out = (struct code_module){{memory, .eh_frame_hdr = (uintptr_t)object.dlfo_eh_frame},
                                object.dlfo_link_map->l_addr,
                                object.dlfo_link_map};
    return true;
}

static bool is_program(const struct link_map *link_map)
{
    return !link_map->l_name[0];
}

static struct cursor program_headers(const struct code_module *module)
{
    if (is_program(module->link_map))
        return cursor_over((void *)getauxval(AT_PHDR), getauxval(AT_PHNUM) * sizeof(Elf64_Phdr));
    struct range memory = module->tables.memory;
    if (memory.start == PAGE_BYTES)
        return (struct cursor){0};
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)memory.start;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phoff > PAGE_BYTES / 2)
        return (struct cursor){0};
    return cursor_over((const char *)header + header->e_phoff,
                       header->e_phnum * sizeof(Elf64_Phdr));
}

static struct bytes find_build_id(const struct code_module *module)
{
    struct cursor headers = program_headers(module);
    struct bytes id = {0};
    for (const Elf64_Phdr *segment;
         !id.count && (segment = cursor_bytes(&headers, sizeof *segment));)
        if (segment->p_type == PT_NOTE && segment->p_align <= 4)
            id = elf_note_build_id(
                (struct bytes){(void *)(module->bias + segment->p_vaddr), segment->p_filesz});
    return id;
}

/* A relative name is resolved now: dowse has another working folder. */
static void absolute_path(const char *name, char *out, size_t capacity)
{
    size_t length = 0;
    if (name[0] != '/' && strchr(name, '/') && RAW_SYSCALL(getcwd, (long)out, capacity - 2) > 0) {
        length = strlen(out);
        out[length++] = '/';
        name += name[0] == '.' && name[1] == '/' ? 2 : 0;
    }
    text_copy(out + length, capacity - length, name);
}

void modules_executable_path(char *out, size_t capacity)
{
    /* With no AT_BASE the loader was run as a command, and /proc/self/exe is the loader. */
    if (!getauxval(AT_BASE) ||
        RAW_SYSCALL(readlink, (long)"/proc/self/exe", (long)out, capacity - 1) <= 0)
        absolute_path((const char *)getauxval(AT_EXECFN), out, capacity);
}

/* Apart, so that only a relative name needs this much of the stack. */
__attribute__((noinline)) static uint32_t add_by_relative_name(const struct code_module *module)
{
    char path[sizeof process.ledger.modules->path];
    absolute_path(module->link_map->l_name, path, sizeof path);
    return process_add_module(path, find_build_id(module), module->bias == _r_debug.r_ldbase);
}

static void remember(const struct link_map *link_map, uint32_t number)
{
    for (uint32_t i = 0; i < LEDGER_MODULES_MAX; i++) {
        const struct link_map *none = NULL;
        if (atomic_compare_exchange_strong(&loaded[i].link_map, &none, link_map)) {
            sampler_notice_free(link_map);
            loaded[i].number = number;
            for (uint32_t known = loaded_count; known <= i;)
                atomic_compare_exchange_weak(&loaded_count, &known, i + 1);
            return;
        }
    }
}

uint32_t modules_index(const struct code_module *module)
{
    for (uint32_t i = 0; i < loaded_count; i++)
        if (loaded[i].link_map == module->link_map && loaded[i].number)
            return loaded[i].number;
    const char *path = is_program(module->link_map) ? process.executable : module->link_map->l_name;
    uint32_t number =
        path[0] == '/' || is_program(module->link_map)
            ? process_add_module(path, find_build_id(module), module->bias == _r_debug.r_ldbase)
            : add_by_relative_name(module);
    if (number)
        remember(module->link_map, number);
    return number;
}

/* A library starts with its ELF header. */
uint32_t modules_index_of(const struct link_map *link_map)
{
    uint64_t start = raw_is_readable(link_map->l_addr) ? link_map->l_addr : PAGE_BYTES;
    return modules_index(
        &(struct code_module){{.memory = range_at(start, PAGE_BYTES)}, link_map->l_addr, link_map});
}

void modules_loader_freed(const void *block)
{
    for (uint32_t i = 0; i < loaded_count; i++) {
        if (loaded[i].link_map == block) {
            loaded[i].number = 0;
            loaded[i].link_map = NULL;
            sampler_stop_noticing(block);
            linked_forget(block);
            process.unload_count++;
        }
    }
}
