#include "probes/heap/heap.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

#include "engine/cache/hooks.h"
#include "engine/engine.h"
#include "engine/linux/space.h"
#include "ledger/layout/heap_total.h"
#include "ledger/writer/count.h"
#include "probes/heap/allocator.h"
#include "probes/heap/musl.h"
#include "probes/heap/own_memory.h"
#include "probes/heap/redirect.h"
#include "probes/heap/routines.h"
#include "probes/heap/statistics.h"
#include "process/inheritance.h"
#include "process/private_heaps.h"
#include "process/stacks/generated.h"

enum {
    MOST_ROUTINE_FRAMES = 4,
    BLOCK_OVERHEAD_BYTES = 16, /* in glibc, on average */
    RECOUNT_SHARE = 32,
};

static struct process_thread no_record;

/* What glibc would have mapped for the live blocks. Counting those takes a pass over all sites, so
 * that is done again only once their bytes have changed by a good part. */
static uint64_t bytes_alone(void)
{
    static uint64_t counted_bytes, overhead_bytes;
    if (!process.has_ledger)
        return 0;
    const struct ledger_writer *ledger = &process.ledger;
    uint64_t bytes = heap_total_live_bytes(ledger->header);
    if (max_u64(bytes, counted_bytes) - min_u64(bytes, counted_bytes) > bytes / RECOUNT_SHARE) {
        uint32_t blocks = 0;
        for (uint32_t i = 1; i < ledger->header->arrays[LEDGER_SITES].count; i++)
            blocks += ledger->sites[i].kept_blocks - ledger->sites[i].remote_blocks;
        counted_bytes = bytes;
        overhead_bytes = (int32_t)blocks > 0 ? (uint64_t)blocks * BLOCK_OVERHEAD_BYTES : 0;
    }
    return bytes + overhead_bytes;
}

bool heap_start_table(enum ledger_probe probe, const struct probe_start *how)
{
    extern const char _end[];
    if (!probe_open(probe, how))
        return false;
    if (!block_table_init(&process.blocks, 0)) {
        process_give_up(OBSTACLE_LEDGER, ENOMEM);
        return false;
    }
    struct ledger_layout *layout = &process.ledger.header->layout;
    layout->tracker =
        (struct range){(uintptr_t)__ehdr_start, align_up((uintptr_t)_end, PAGE_BYTES)};
    layout->engine_stack_bytes = THREAD_STACKS_BYTES;
    layout->spills_offset = offsetof(struct engine_thread, spills);
    return true;
}

bool heap_start(enum ledger_probe probe, const struct probe_start *how, struct slots_client client)
{
    if (!heap_start_table(probe, how))
        return false;
    slots_init(client);
    space_plan.heap = range_at(SLOTS_START, SLOTS_BYTES);
    space_plan.heap_bytes = bytes_alone;
    process.blocks.dense = SLOTS_DENSE;
    process.ledger.header->layout.own_heap = space_plan.heap;
    return true;
}

void private_heaps_lock(void)
{
    engine_lock();
}

void private_heaps_unlock(void)
{
    engine_unlock();
}

struct unwind_frame heap_caller_frame(const struct engine_thread *thread)
{
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    frame.interrupted = false;
    frame.registers[CFI_RIP] = *(const uint64_t *)frame.registers[CFI_RSP];
    frame.registers[CFI_RSP] += 8;
    return frame;
}

/* NULL if @pc has no unwind table. The engine's own code never goes, so neither does the answer. */
static const struct routine_place *find_place(struct heap_thread *own, uint64_t pc)
{
    struct routine_place *place = &own->places[hash_u64(pc) % ARRAY_COUNT(own->places)];
    if (place->pc == pc)
        return place;
    const struct engine_module *module = modules_find(pc);
    place->pc = 0;
    if (!module || !cfi_find_row(&module->tables, pc, &place->row))
        return NULL;
    place->routine = module_function_around(module, pc).start;
    place->pc = pc;
    return place;
}

struct unwind_frame heap_program_frame(struct engine_thread *thread, uint64_t *routine)
{
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    frame.readable = heap_thread(thread)->record->sites.walker.stack.reached;
    *routine = 0;
    for (unsigned i = 0; i < MOST_ROUTINE_FRAMES && heap_is_own_code(unwind_frame_pc(&frame));
         i++) {
        const struct routine_place *place =
            find_place(heap_thread(thread), unwind_frame_pc(&frame));
        if (!place || unwind_step(&frame, &place->row) != UNWIND_STEPPED)
            break;
        *routine = place->routine;
    }
    return frame;
}

uint32_t heap_site_of_frame(struct heap_thread *own, const struct unwind_frame *frame,
                            enum allocator allocator)
{
    own->known_caller = frame;
    struct caller caller = {frame->registers[CFI_RSP], frame->registers[CFI_RBP]};
    uint32_t site =
        site_cache_find_at(&own->record->sites, caller, unwind_frame_pc(frame) + 1, allocator);
    own->known_caller = NULL;
    return site;
}

uint32_t heap_site_here(struct engine_thread *thread, enum allocator allocator)
{
    struct heap_thread *own = heap_thread(thread);
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    uint32_t site = heap_enter(own) ? heap_site_of_frame(own, &frame, allocator) : 0;
    heap_leave(own);
    return site;
}

bool heap_thread_is_alone(const struct engine_thread *thread)
{
    THREADS_EACH (other)
        if (other != thread && !other->is_free && !other->is_leaving)
            return false;
    return true;
}

/* Not while another thread could still need what goes. */
static void free_runtime(struct engine_thread *thread)
{
    heap_thread(thread)->has_flushed = false;
    if (!heap_thread_is_alone(thread) || !process.ledger.control->check.frees_runtime ||
        (!routine_settings.free_c_runtime && !routine_settings.free_cxx_runtime))
        return;
    thread->registers[RSI] = thread->rip;
    thread->rip = (uintptr_t)routines_free_runtime;
}

/* The frames of the ending itself lie where the program's dead frames were, and their unwritten
 * slots still hold its pointers. So the leak check takes the thread as it was before the call. */
static void on_exit_call(struct engine_thread *thread, const void *name)
{
    struct heap_thread *own = heap_thread(thread);
    if (own->is_exiting && own->exit_caller.registers[CFI_RSP] > thread->registers[RSP]) {
        if (own->has_flushed && strcmp(name, "_exit") == 0)
            free_runtime(thread);
        return;
    }
    own->is_exiting = true;
    own->has_flushed = strcmp(name, "exit") == 0;
    own->exit_caller = heap_caller_frame(thread);
    for (unsigned i = 0; i < REGISTER_COUNT; i++)
        if (!(CFI_CALLEE_SAVED >> i & 1))
            own->exit_caller.registers[i] = 0;
}

static void hook_exit(struct engine_module *module, const struct module_symbol *symbol)
{
    static const char *const names[] = {"exit", "quick_exit", "_exit", "abort"};
    if (symbol->type != STT_FUNC || module->is_loader)
        return;
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (strcmp(symbol->name, names[i]) == 0)
            hooks_add(symbol->address, on_exit_call, names[i]);
    const struct check_options *options = &process.ledger.control->check;
    if (strcmp(symbol->name, "__libc_freeres") == 0 && !options->keeps_c_runtime &&
        !routine_settings.free_c_runtime)
        routine_settings.free_c_runtime = (void (*)(void))symbol->address;
    if (strcmp(symbol->name, "_ZN9__gnu_cxx9__freeresEv") == 0 && !options->keeps_cxx_runtime)
        routine_settings.free_cxx_runtime = (void (*)(void))symbol->address;
}

static void on_tables(struct engine_thread *thread, const void *action)
{
    generated_tables_change((enum table_action)(uintptr_t)action, thread->registers[RDI]);
}

static void hook_symbol(struct engine_module *module, const struct module_symbol *symbol)
{
    hook_exit(module, symbol);
    enum table_action action = table_action_find(symbol->name);
    if (action && symbol->type == STT_FUNC)
        hooks_add(symbol->address, on_tables, (const void *)(uintptr_t)action);
}

void heap_follow_module(struct engine_module *module)
{
    probe_module_loaded(module);
    module_each_symbol(module, hook_symbol);
}

void heap_module_loaded(struct engine_module *module)
{
    musl_module_loaded(module);
    if (!module->is_engine)
        heap_follow_module(module);
    allocator_module_loaded(module);
    own_memory_module_loaded(module);
    statistics_module_loaded(module);
}

void heap_module_unloaded(struct engine_module *module)
{
    if (range_contains(module->code, (uintptr_t)routine_settings.free_cxx_runtime))
        routine_settings.free_cxx_runtime = NULL;
    process.unload_count++;
}

void heap_thread_started(struct engine_thread *thread)
{
    struct heap_thread *own = heap_thread(thread);
    own->record = &no_record;
    own->is_exiting = false;
    own->taken_block = 0;
    own->usual_heap = own->mapping_site = 0;
    own->stack_top = thread->registers[RSP] - 1;
}

void heap_thread_ending(struct engine_thread *thread)
{
    if (process.has_ledger && !thread->is_guest && heap_thread(thread)->record->index)
        process_thread_describe(heap_thread(thread)->record);
}

bool heap_enter_slow(struct heap_thread *own)
{
    if (!process.has_ledger || !process_thread_attend(!own->record->busy))
        return false;
    if (!own->record->index)
        own->record = process_thread_take(own->stack_top, false) ?: &no_record;
    return own->record->index != 0;
}

static void count_inherited(const struct live_block *block)
{
    ledger_count(&process.ledger, process.ledger.sites[block->site].thread, block->site,
                 LEDGER_ALLOCATED, block->size_bytes);
}

void heap_before_fork(void)
{
    process_expect_child();
    inheritance_prepare();
    slots_lock();
}

void heap_after_fork(struct engine_thread *thread, long result)
{
    slots_unlock();
    if (result != 0)
        inheritance_release();
    if (result == 0 && process_reopen(count_inherited) && heap_thread(thread)->record->index)
        process_thread_describe(heap_thread(thread)->record);
}

void heap_ending(struct engine_thread *thread, const struct engine_ending *ending)
{
    const struct heap_thread *own = heap_thread(thread);
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    bool is_within_call = own->is_exiting && (!ending->signal || ending->signal == SIGABRT) &&
                          own->exit_caller.registers[CFI_RSP] > thread->registers[RSP];
    uint64_t routine = 0;
    if (ending->signal)
        heap_program_frame(thread, &routine);
    probe_end_within(thread, ending, is_within_call ? &own->exit_caller : &frame,
                     redirect_name(routine));
}
