#include "probes/heap/own_memory.h"

#include <elf.h>
#include <string.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "engine/cache/hooks.h"
#include "engine/services/returns.h"
#include "probes/heap/allocator_symbols.h"
#include "probes/heap/routines.h"
#include "process/mappings.h"
#include "process/pools.h"

static const struct mapper {
    const char *name;
    enum allocator allocator;
} mappers[] = {{"mmap", ALLOCATOR_MMAP},
               {"mmap64", ALLOCATOR_MMAP},
               {"mremap", ALLOCATOR_MREMAP},
               {"brk", ALLOCATOR_BRK},
               {"sbrk", ALLOCATOR_BRK}};

static void on_mapper_return(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    heap_thread(thread)->mapping_site = 0;
}

/* The site is found here, where the stack is the one that `run` sees. */
static void on_mapper(struct engine_thread *thread, const void *data)
{
    const struct mapper *mapper = data;
    struct heap_thread *own = heap_thread(thread);
    const struct engine_module *caller = modules_find(*(const uint64_t *)thread->registers[RSP]);
    if (caller && caller->probe_words[LIBC_MODULE_WORD])
        return;
    bool is_allocators = caller && caller->probe_words[FOREIGN_MODULE_WORD];
    bool is_recorded = heap_enter(own);
    own->mapping_site =
        1 + (is_recorded && !is_allocators ? heap_site(thread, mapper->allocator) : 0);
    heap_leave(own);
    returns_wrap(thread, on_mapper_return, NULL, 0);
}

static void hook_mapper(struct engine_module *module, const struct module_symbol *symbol)
{
    (void)module;
    for (size_t i = 0; symbol->type == STT_FUNC && i < ARRAY_COUNT(mappers); i++)
        if (strcmp(symbol->name, mappers[i].name) == 0)
            hooks_add(symbol->address, on_mapper, &mappers[i]);
}

/* With a @site_plus_one of 0, @range is about to go. */
static void note(struct engine_thread *thread, struct range range, uint32_t site_plus_one)
{
    struct heap_thread *own = heap_thread(thread);
    if (range.start >= range.end || (!site_plus_one && !process_mappings.count))
        return;
    bool is_recorded = heap_enter(own);
    if (is_recorded && site_plus_one)
        process_mappings_add(own->record, range, site_plus_one - 1);
    else if (is_recorded)
        process_mappings_remove(own->record, range);
    heap_leave(own);
}

static struct range moved_by(const struct system_call *call)
{
    return call->arguments[3] & MREMAP_DONTUNMAP
               ? (struct range){0}
               : process_pages_at(call->arguments[0], call->arguments[1]);
}

static uint64_t break_before;

void own_memory_before_system_call(struct engine_thread *thread, const struct system_call *call)
{
    if (call->number == SYS_munmap)
        note(thread, process_pages_at(call->arguments[0], call->arguments[1]), 0);
    else if (call->number == SYS_mremap)
        note(thread, moved_by(call), 0);
    else if (call->number == SYS_brk)
        break_before = RAW_SYSCALL(brk, 0);
}

void own_memory_after_system_call(struct engine_thread *thread, const struct system_call *call)
{
    uint32_t site = heap_thread(thread)->mapping_site;
    if (site && call->number == SYS_mmap) {
        note(thread, process_pages_at(call->result, call->arguments[1]), site);
    } else if (site && call->number == SYS_mremap) {
        note(thread,
             call->result < 0 ? moved_by(call) : process_pages_at(call->result, call->arguments[2]),
             site);
    } else if (site && call->number == SYS_brk) {
        note(thread, (struct range){break_before, call->result}, site);
        note(thread, (struct range){call->result, break_before}, 0);
    }
}

/* What the program calls as dowse_listen. Its hook does the work. */
KEPT_WHOLE static void listener(void)
{
}

static void on_listen(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    struct heap_thread *own = heap_thread(thread);
    enum dowse_request request = (uint32_t)thread->registers[RDI];
    if (heap_enter(own)) {
        uint32_t site = request == DOWSE_POOL_ALLOCATED ? heap_site(thread, ALLOCATOR_POOL) : 0;
        process_pools_serve(
            own->record, request,
            (struct live_block){thread->registers[RSI], thread->registers[RDX], site, 0});
    }
    heap_leave(own);
    thread_return(thread, 0);
}

/* `mov displacement(%rip), %register`, with which dowse.h reads the listener's address. */
struct __attribute__((packed)) load_instruction {
    uint8_t prefix, opcode, operands;
    int32_t displacement;
};

enum {
    PREFIX_WIDE = 0x48,
    PREFIX_HIGH_REGISTER = 4,
    OPCODE_LOAD = 0x8b,
    OPERANDS_REGISTER = 0x38,
    OPERANDS_FROM_RIP = 5,
};

static void on_load(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    const struct load_instruction *load = (const struct load_instruction *)thread->rip;
    unsigned high = load->prefix & PREFIX_HIGH_REGISTER ? 8 : 0;
    thread->registers[high + ((load->operands & OPERANDS_REGISTER) >> 3)] = (uintptr_t)listener;
    thread->rip += sizeof *load;
}

/* The loader will find no dowse_listen and leave a zero in the slot, so the loads are answered. */
static void hook_loads(const struct engine_module *module, uint64_t slot)
{
    modules_add_engine();
    hooks_add((uintptr_t)listener, on_listen, NULL);
    struct range text = module_section(module, ".text");
    for (uint64_t at = text.start; at + sizeof(struct load_instruction) <= text.end; at++) {
        const struct load_instruction *load = (const struct load_instruction *)at;
        if (load->opcode == OPCODE_LOAD && (load->prefix & ~PREFIX_HIGH_REGISTER) == PREFIX_WIDE &&
            (load->operands & ~OPERANDS_REGISTER) == OPERANDS_FROM_RIP &&
            at + sizeof *load + load->displacement == slot)
            hooks_add(at, on_load, NULL);
    }
}

void own_memory_module_loaded(struct engine_module *module)
{
    if (module->probe_words[LIBC_MODULE_WORD])
        module_each_symbol(module, hook_mapper);
    uint64_t slot = module->is_engine ? 0 : module_import_slot(module, "dowse_listen");
    if (slot)
        hook_loads(module, slot);
}
