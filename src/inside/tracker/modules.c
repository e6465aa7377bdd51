#include "tracker/modules.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/cursor.h"
#include "base/syscall.h"
#include "process/stacks/host.h"
#include "tracker/sampler.h"

#define UNLOADED ((const struct link_map *)1)

/* For each module of the ledger, its link map while it is loaded. */
static const struct link_map *_Atomic loaded[LEDGER_MODULES_MAX];

static uint32_t module_count(void)
{
    return min_u64(tracker.ledger.claimed[LEDGER_MODULES], LEDGER_MODULES_MAX);
}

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

static struct cursor find_build_id(const struct code_module *module)
{
    struct cursor headers = program_headers(module);
    for (const Elf64_Phdr *segment; (segment = cursor_bytes(&headers, sizeof *segment));) {
        if (segment->p_type != PT_NOTE || segment->p_align > 4)
            continue;
        struct cursor in =
            cursor_over((void *)(module->bias + segment->p_vaddr), segment->p_filesz);
        for (const Elf64_Nhdr *note; (note = cursor_bytes(&in, sizeof *note));) {
            const char *name = cursor_bytes(&in, align_up(note->n_namesz, 4));
            const void *bytes = cursor_bytes(&in, align_up(note->n_descsz, 4));
            if (bytes && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
                memcmp(name, "GNU", 4) == 0)
                return cursor_over(bytes, note->n_descsz);
        }
    }
    return (struct cursor){0};
}

/* A relative name is resolved now: dowse has another working folder. @out is zeroed. */
static void absolute_path(const char *name, char *out, size_t capacity)
{
    size_t length = 0;
    if (name[0] != '/' && strchr(name, '/') && RAW_SYSCALL(getcwd, (long)out, capacity - 2) > 0) {
        length = strlen(out);
        out[length++] = '/';
        name += name[0] == '.' && name[1] == '/' ? 2 : 0;
    }
    strncpy(out + length, name, capacity - length - 1);
}

void modules_executable_path(char *out, size_t capacity)
{
    /* With no AT_BASE the loader was run as a command, and /proc/self/exe is the loader. */
    if (!getauxval(AT_BASE) ||
        RAW_SYSCALL(readlink, (long)"/proc/self/exe", (long)out, capacity - 1) <= 0)
        absolute_path((const char *)getauxval(AT_EXECFN), out, capacity);
}

/* A plugin that is loaded again and again keeps one record, and so one set of sites. */
static uint32_t reuse_record(const struct link_map *link_map, struct cursor build_id)
{
    size_t id_bytes = cursor_remaining(&build_id);
    for (uint32_t i = 1; id_bytes && i < module_count(); i++) {
        if (loaded[i] != UNLOADED)
            continue;
        const struct ledger_module *record = &tracker.ledger.modules[i];
        const char *name = strrchr(link_map->l_name, '/'), *known = strrchr(record->path, '/');
        const struct link_map *unloaded = UNLOADED;
        if (record->build_id_bytes == id_bytes && name && known && strcmp(name, known) == 0 &&
            memcmp(record->build_id, build_id.next, id_bytes) == 0 &&
            atomic_compare_exchange_strong(&loaded[i], &unloaded, link_map))
            return i;
    }
    return 0;
}

uint32_t modules_index(const struct code_module *module)
{
    for (uint32_t i = 1; i < module_count(); i++)
        if (loaded[i] == module->link_map)
            return i;
    sampler_notice_free(module->link_map);
    struct cursor build_id = find_build_id(module);
    uint32_t index = reuse_record(module->link_map, build_id);
    if (index)
        return index;
    /* Two threads may each add the same module. dowse joins them. */
    index = ledger_writer_claim(&tracker.ledger, LEDGER_MODULES, 1);
    if (!index)
        return 0;
    struct ledger_module *record = &tracker.ledger.modules[index];
    if (build_id.next && cursor_remaining(&build_id) <= sizeof record->build_id) {
        record->build_id_bytes = cursor_remaining(&build_id);
        memcpy(record->build_id, build_id.next, record->build_id_bytes);
    }
    if (is_program(module->link_map))
        memcpy(record->path, tracker.ledger.header->executable, sizeof record->path - 1);
    else
        absolute_path(module->link_map->l_name, record->path, sizeof record->path);
    record->is_loader = module->bias == _r_debug.r_ldbase;
    record->ready = true;
    loaded[index] = module->link_map;
    ledger_writer_ring(&tracker.ledger);
    return index;
}

void modules_loader_freed(const void *block)
{
    for (uint32_t i = 1; i < module_count(); i++) {
        if (loaded[i] == block) {
            loaded[i] = UNLOADED;
            sampler_stop_noticing(block);
            stack_host.unload_count++;
        }
    }
}
