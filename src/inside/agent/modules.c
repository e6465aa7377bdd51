/* The agent's side of process/stacks/host.h. A module is known by its ELF header in memory. glibc
 * 2.35 and later say where that is for any address; elsewhere only dowse's list does. */
#include "agent/agent.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "base/elf_note.h"
#include "base/syscall.h"
#include "base/text.h"
#include "ledger/writer/private_memory.h"
#include "process/stacks/walker.h"
#include "tracker/sampler.h"

struct module_image {
    struct cfi_module tables;
    uint64_t bias;
    struct bytes build_id;
    const char *path;
    const void *key; /* its link map, or else its header */
};

/* The modules that stacks have passed through. An entry whose key is NULL is free. */
static struct numbered_module {
    const void *_Atomic key;
    _Atomic uint32_t number; /* in the ledger; 0 while the entry is being filled */
} numbered[LEDGER_MODULES_MAX];
static _Atomic uint32_t numbered_count;

static struct module_image own_image, program_image;

extern __attribute__((visibility("hidden"))) const Elf64_Ehdr agent_header __asm__("__ehdr_start");

static bool read_image(uint64_t address, struct module_image *out)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)address;
    if (!raw_is_readable(address) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_phoff > PAGE_BYTES ||
        header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > PAGE_BYTES)
        return false;
    *out = (struct module_image){.key = header};
    const Elf64_Phdr *first = (const Elf64_Phdr *)(address + header->e_phoff);
    for (const Elf64_Phdr *segment = first; segment < first + header->e_phnum; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        if (!out->tables.memory.end)
            out->bias = address - (segment->p_vaddr - segment->p_offset);
        out->tables.memory =
            (struct range){address, out->bias + segment->p_vaddr + segment->p_memsz};
    }
    for (const Elf64_Phdr *segment = first; segment < first + header->e_phnum; segment++) {
        uint64_t start = out->bias + segment->p_vaddr;
        if (segment->p_type == PT_GNU_EH_FRAME)
            out->tables.eh_frame_hdr = start;
        if (segment->p_type == PT_NOTE && segment->p_align <= 4 && !out->build_id.count &&
            raw_is_readable(start))
            out->build_id = elf_note_build_id((struct bytes){(void *)start, segment->p_filesz});
    }
    return true;
}

void agent_modules_start(void)
{
    const struct agent_module *program = &agent_manifest->modules[agent_manifest->program];
    read_image((uintptr_t)&agent_header, &own_image);
    read_image(program->range.start, &program_image);
    program_image.path = agent_manifest->texts + program->path;
    struct range eh_frame = agent_manifest->program_eh_frame;
    struct cfi_pair *room = eh_frame.end ? private_allocate(range_size(eh_frame)) : NULL;
    if (room)
        cfi_make_index(&program_image.tables, eh_frame, room);
}

static bool find_listed(uint64_t pc, struct module_image *out)
{
    for (uint32_t i = 0; i < agent_manifest->module_count; i++) {
        const struct agent_module *module = &agent_manifest->modules[i];
        if (range_contains(module->range, pc) && read_image(module->range.start, out)) {
            out->path = agent_manifest->texts + module->path;
            return range_contains(out->tables.memory, pc);
        }
    }
    return false;
}

static bool find_image(uint64_t pc, struct module_image *out)
{
    if (range_contains(program_image.tables.memory, pc)) {
        *out = program_image;
        return true;
    }
    if (!agent_manifest->find_object)
        return find_listed(pc, out);
    struct dl_find_object object;
    if (((__typeof__(_dl_find_object) *)agent_manifest->find_object)((void *)pc, &object) != 0)
        return false;
    /* The loader has no name for a program that it was given as an argument. */
    if (!object.dlfo_link_map->l_name[0])
        return find_listed(pc, out);
    /* Of a module with gaps between its segments, the loader may give only the one with @pc. */
    if (!read_image((uintptr_t)object.dlfo_map_start, out) &&
        !read_image(object.dlfo_link_map->l_addr, out))
        return false;
    out->path = object.dlfo_link_map->l_name;
    out->key = object.dlfo_link_map;
    return true;
}

/* Apart, so that only a relative name needs this much of the stack. */
__attribute__((noinline)) static uint32_t add_by_relative_name(const struct module_image *image)
{
    char path[1024];
    size_t length =
        text_copy(path, sizeof path - 1, agent_manifest->texts + agent_manifest->folder);
    path[length++] = '/';
    text_copy(path + length, sizeof path - length, after_prefix(image->path, "./") ?: image->path);
    return process_add_module(path, image->build_id, false);
}

static uint32_t number_of(const struct module_image *image)
{
    for (uint32_t i = 0; i < numbered_count; i++)
        if (numbered[i].key == image->key && numbered[i].number)
            return numbered[i].number;
    bool is_loader = range_contains(tracker.loader, image->tables.memory.start);
    uint32_t number = image->path[0] != '/' && path_base(image->path) != image->path
                          ? add_by_relative_name(image)
                          : process_add_module(image->path, image->build_id, is_loader);
    for (uint32_t i = 0; number && i < LEDGER_MODULES_MAX; i++) {
        const void *none = NULL;
        if (!atomic_compare_exchange_strong(&numbered[i].key, &none, image->key))
            continue;
        sampler_notice_free(image->key);
        numbered[i].number = number;
        for (uint32_t known = numbered_count; known <= i;)
            atomic_compare_exchange_weak(&numbered_count, &known, i + 1);
        break;
    }
    return number;
}

void agent_modules_loader_freed(const void *block)
{
    for (struct numbered_module *each = numbered; each < numbered + numbered_count; each++) {
        if (each->key != block)
            continue;
        each->number = 0;
        each->key = NULL;
        sampler_stop_noticing(block);
        process.unload_count++;
    }
}

void agent_modules_leave_agent(struct unwind_frame *frame)
{
    struct cfi_row row;
    while (cfi_find_row(&own_image.tables, unwind_frame_pc(frame), &row) &&
           unwind_step(frame, &row) == UNWIND_STEPPED)
        ;
}

bool stack_host_find(uint64_t pc, uint64_t *frame, struct cfi_module *tables)
{
    struct module_image image = own_image;
    bool is_own = range_contains(own_image.tables.memory, pc);
    if (!is_own && !find_image(pc, &image))
        return false;
    *frame = is_own ? 0 : ledger_frame(number_of(&image), pc - image.bias);
    *tables = image.tables;
    return true;
}

bool stack_host_infer_row(uint64_t pc, struct cfi_row *out)
{
    (void)pc, (void)out;
    return false;
}

struct ledger_stack stack_host_walk_in_full(struct walker *walker)
{
    struct unwind_frame here;
    unwind_frame_here(&here);
    /* Through memory, so that this is no tail call: the walk reads this frame. */
    volatile struct ledger_stack stack = walker_walk_in_full(walker, here);
    return stack;
}

void stack_host_wipe(uint64_t sp)
{
    (void)sp;
    char dead[WIPED_STACK_BYTES];
    memset(dead, 0, sizeof dead);
    __asm__ volatile("" : : "r"(dead) : "memory");
}
