#include "capture/gdb/libraries.h"

#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

#include "capture/gdb/packets.h"
#include "target/thread_locals.h"

enum {
    ENTRIES_MAX = 1 << 14, /* of any list here, since the program may have made it a circle */
    NAMESPACES_MAX = 64,
    VDSO_BYTES_MAX = 1 << 16,
};

/** What the auxiliary vector says. */
struct program_facts {
    uint64_t headers, header_count, loader, vdso;
};

static struct program_facts read_facts(struct debuggee *debuggee)
{
    struct program_facts facts = {0};
    uint64_t bytes = debuggee_order(debuggee, (struct debug_order){.verb = ORDER_AUXILIARY});
    struct cursor in = cursor_over(debuggee->data.bytes, bytes <= DESK_DATA_BYTES ? bytes : 0);
    for (uint64_t type; (type = cursor_fixed(&in, 8)) != AT_NULL;) {
        uint64_t value = cursor_fixed(&in, 8);
        if (type == AT_PHDR)
            facts.headers = value;
        else if (type == AT_PHNUM)
            facts.header_count = value;
        else if (type == AT_BASE)
            facts.loader = value;
        else if (type == AT_SYSINFO_EHDR)
            facts.vdso = value;
    }
    return facts;
}

/* The runtime addresses of the dynamic section, by the program headers at @headers. @bias serves
 * unless they tell where they are themselves. */
static struct range find_dynamic(struct debuggee *debuggee, uint64_t headers, uint64_t header_count,
                                 uint64_t bias)
{
    Elf64_Phdr segments[PAGE_BYTES / sizeof(Elf64_Phdr)];
    size_t bytes = min_u64(header_count, ARRAY_COUNT(segments)) * sizeof *segments;
    size_t count = debuggee_read(debuggee, headers, segments, bytes) / sizeof *segments;
    for (size_t i = 0; i < count; i++) {
        if (segments[i].p_type == PT_PHDR)
            bias = headers - segments[i].p_vaddr;
        if (segments[i].p_type == PT_DYNAMIC)
            return range_at(bias + segments[i].p_vaddr, segments[i].p_memsz);
    }
    return (struct range){0};
}

/* The loader's `struct r_debug`, or 0 if it has not set that up yet or there is no loader. */
static uint64_t find_rendezvous(struct debuggee *debuggee, const struct program_facts *facts)
{
    struct range dynamic = find_dynamic(debuggee, facts->headers, facts->header_count, 0);
    Elf64_Dyn entries[PAGE_BYTES / sizeof(Elf64_Dyn)];
    size_t bytes = min_u64(range_size(dynamic), sizeof entries);
    size_t count = debuggee_read(debuggee, dynamic.start, entries, bytes) / sizeof *entries;
    for (size_t i = 0; i < count && entries[i].d_tag != DT_NULL; i++)
        if (entries[i].d_tag == DT_DEBUG)
            return entries[i].d_un.d_ptr;
    return 0;
}

static void add_library(struct buffer *out, const char *path, uint64_t link_map,
                        const struct link_map *contents, uint64_t rendezvous)
{
    buffer_format(out, "<library name=\"");
    packet_append_xml(out, path);
    buffer_format(out,
                  "\" lm=\"0x%" PRIx64 "\" l_addr=\"0x%" PRIx64 "\" l_ld=\"0x%" PRIxPTR
                  "\" lmid=\"0x%" PRIx64 "\"/>",
                  link_map, contents->l_addr, (uintptr_t)contents->l_ld, rendezvous);
}

/* gdb reads the vDSO from memory, and the program's own entry has no name. */
static void add_namespace(struct debuggee *debuggee, const struct program_facts *facts,
                          uint64_t rendezvous, struct buffer *out)
{
    uint64_t next = debuggee_word(debuggee, rendezvous + offsetof(struct r_debug, r_map));
    struct link_map map;
    for (size_t seen = 0; next && seen < ENTRIES_MAX; seen++, next = (uintptr_t)map.l_next) {
        char path[PAGE_BYTES] = "";
        if (debuggee_read(debuggee, next, &map, sizeof map) != sizeof map)
            return;
        debuggee_read(debuggee, (uintptr_t)map.l_name, path, sizeof path - 1);
        if (*path && (!facts->vdso || map.l_addr != facts->vdso))
            add_library(out, path, next, &map, rendezvous);
    }
}

/* From version 2 on, a pointer to the next namespace's follows. */
static uint64_t next_namespace(struct debuggee *debuggee, uint64_t rendezvous)
{
    bool is_extended = (int)debuggee_word(debuggee, rendezvous) >= 2;
    return is_extended ? debuggee_word(debuggee, rendezvous + sizeof(struct r_debug)) : 0;
}

static void add_vdso(struct debuggee *debuggee, uint64_t address, uint64_t rendezvous,
                     struct buffer *out)
{
    AUTO(free) char *path = memory_format("%s/linux-vdso.so.1", debuggee->folder);
    Elf64_Ehdr header = {0};
    debuggee_read(debuggee, address, &header, sizeof header);
    if (access(path, R_OK) != 0) {
        size_t bytes =
            min_u64(header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr), VDSO_BYTES_MAX);
        AUTO(free) char *image = NEW_ARRAY(char, bytes);
        if (!bytes || debuggee_read(debuggee, address, image, bytes) != bytes ||
            !libraries_write_file(path, (struct bytes){(uint8_t *)image, bytes}))
            return;
    }
    struct range dynamic =
        find_dynamic(debuggee, address + header.e_phoff, header.e_phnum, address);
    struct link_map map = {.l_addr = address, .l_ld = (void *)dynamic.start};
    add_library(out, path, address, &map, rendezvous);
}

bool libraries_write_file(const char *path, struct bytes contents)
{
    AUTO(close) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (write(fd, contents.start, contents.count) == (ssize_t)contents.count)
        return true;
    unlink(path);
    return false;
}

void libraries_describe(struct debuggee *debuggee, bool lists_vdso, struct buffer *out)
{
    struct program_facts facts = read_facts(debuggee);
    uint64_t first = find_rendezvous(debuggee, &facts);
    uint64_t program = first ? debuggee_word(debuggee, first + offsetof(struct r_debug, r_map)) : 0;
    buffer_format(out, "<library-list-svr4 version=\"1.0\"");
    if (program)
        buffer_format(out, " main-lm=\"0x%" PRIx64 "\"", program);
    buffer_format(out, ">");
    uint64_t rendezvous = first;
    for (size_t seen = 0; rendezvous && seen < NAMESPACES_MAX; seen++) {
        add_namespace(debuggee, &facts, rendezvous, out);
        rendezvous = next_namespace(debuggee, rendezvous);
    }
    /* Only for an empty list does gdb look for the loader by itself. */
    AUTO(free) char *routines = program || !facts.loader ? routines_file_provide(debuggee) : NULL;
    if (routines && lists_vdso)
        add_vdso(debuggee, facts.vdso, first, out);
    if (routines) {
        uint64_t engine = debuggee->live->watched->ledger->header->layout.tracker.start;
        add_library(out, routines, engine, &(struct link_map){.l_addr = engine}, first);
    }
    buffer_format(out, "</library-list-svr4>");
}

uint64_t libraries_find_thread_locals(struct debuggee *debuggee, uint32_t tid, uint64_t link_map)
{
    AUTO(target_destroy) struct target *target = NULL;
    error_destroy(debuggee_open_target(debuggee, &target));
    if (!target)
        return 0;
    SCOPED(target_module_vector_deinit) struct target_module_vector modules = {0};
    target_list_modules(target, &modules);
    uint64_t inside = link_map ? debuggee_word(debuggee, link_map + offsetof(struct link_map, l_ld))
                               : read_facts(debuggee).headers;
    uint32_t module = target_module_find(&modules, inside);
    SCOPED(thread_locals_vector_deinit) struct thread_locals_vector blocks = {0};
    target_list_thread_locals(target, &modules, &blocks);
    VECTOR_EACH (block, &blocks)
        if (block->module == module && target->threads.items[block->thread].tid == (pid_t)tid)
            return block->range.start;
    return 0;
}
