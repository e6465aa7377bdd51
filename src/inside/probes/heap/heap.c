#include "probes/heap/heap.h"

#include <elf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/syscall.h"
#include "engine/cache/hooks.h"
#include "engine/engine.h"
#include "engine/message.h"
#include "ledger/writer/count.h"
#include "probes/heap/routines.h"

enum {
    /* The first threads each have a record in the ledger, so that reports can tell them apart. */
    DISTINCT_THREADS = 64,
    MOST_ROUTINE_FRAMES = 4,
};

struct block_table heap_blocks;

static bool refuse(void)
{
    struct message message = {0};
    message_add(&message, "The program runs unwatched: there is no address space for dowse's heap. "
                          "Lift 'ulimit -v', and do not set vm.overcommit_memory to 2.");
    message_warn(&message);
    process_publish();
    return false;
}

bool heap_start(const char *settings, const char *executable, char *const *arguments,
                struct slots_client client)
{
    extern const char _end[];
    if (!process_open(settings, executable, arguments))
        return false;
    if (!slots_init(client) || !block_table_init(&heap_blocks, 0))
        return refuse();
    heap_blocks.dense = SLOTS_DENSE;
    struct ledger_layout *layout = &process_ledger.header->layout;
    layout->leaves_address = (uintptr_t)&heap_blocks.newest;
    layout->tracker =
        (struct range){(uintptr_t)__ehdr_start, align_up((uintptr_t)_end, PAGE_BYTES)};
    layout->own_heap = (struct range){SLOTS_START, SLOTS_START + SLOTS_BYTES};
    layout->engine_stack_bytes = THREAD_STACKS_BYTES;
    layout->spills_offset = offsetof(struct engine_thread, spills);
    stack_host.depth_limit = min_u64(process_ledger.control->depth_limit, LEDGER_DEPTH_MAX);
    site_cache_start();
    return true;
}

bool heap_map_table(struct range range)
{
    uint64_t bytes = range.end - range.start;
    if (RAW_SYSCALL(mmap, range.start, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0) < 0)
        return refuse();
    RAW_SYSCALL(madvise, range.start, bytes, MADV_DONTDUMP);
    RAW_SYSCALL(madvise, range.start, bytes, MADV_NOHUGEPAGE);
    process_ledger.header->layout.own_table = range;
    return true;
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

struct unwind_frame heap_program_frame(const struct engine_thread *thread, uint64_t *routine)
{
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    *routine = 0;
    for (unsigned i = 0; i < MOST_ROUTINE_FRAMES; i++) {
        uint64_t pc = unwind_frame_pc(&frame);
        const struct engine_module *module = modules_find(pc);
        struct cfi_row row;
        if (!module || !module->is_engine || !cfi_find_row(&module->tables, pc, &row) ||
            unwind_step(&frame, &row) != UNWIND_STEPPED)
            break;
        *routine = module_function_around(module, pc).start;
    }
    return frame;
}

uint32_t heap_site_of_frame(struct heap_thread *own, const struct unwind_frame *frame,
                            enum allocator allocator)
{
    if (frame->interrupted) {
        struct ledger_stack stack = walker_walk_in_full(&own->sites->walker, *frame);
        uint64_t bare = ledger_frame(0, frame->registers[CFI_RIP]);
        if (!stack.count)
            stack = (struct ledger_stack){&bare, 1, LEDGER_BROKEN};
        return site_index_intern(&own->sites->index, &process_ledger, &stack, allocator);
    }
    own->known_caller = frame;
    struct caller caller = {frame->registers[CFI_RSP], frame->registers[CFI_RBP]};
    uint32_t site = site_cache_find(own->sites, caller, allocator);
    own->known_caller = NULL;
    return site;
}

/* Not while another thread could still need what goes. */
static void free_runtime(struct engine_thread *thread)
{
    heap_thread(thread)->has_flushed = false;
    for (const struct engine_thread *other = threads; other; other = other->older)
        if (other != thread && !other->is_free && !other->is_leaving)
            return;
    if (!process_ledger.control->check.frees_runtime || !routine_settings.free_c_runtime)
        return;
    thread->registers[RSI] = thread->rip;
    thread->rip = (uintptr_t)routines_free_runtime;
}

/* The frames of the ending itself lie where the program's dead frames were, and their unwritten
 * slots still hold its pointers. So the leak check takes the thread as it was before the call. */
static void on_exit_call(struct engine_thread *thread, const void *name)
{
    static const uint8_t scratch[] = {0, 1, 2, 4, 5, 8, 9, 10, 11}; /* by DWARF number */
    struct heap_thread *own = heap_thread(thread);
    if (own->is_exiting && own->exit_caller.registers[CFI_RSP] > thread->registers[RSP]) {
        if (own->has_flushed && strcmp(name, "_exit") == 0)
            free_runtime(thread);
        return;
    }
    own->is_exiting = true;
    own->has_flushed = strcmp(name, "exit") == 0;
    own->exit_caller = heap_caller_frame(thread);
    for (size_t i = 0; i < ARRAY_COUNT(scratch); i++)
        own->exit_caller.registers[scratch[i]] = 0;
}

static void hook_exit(struct engine_module *module, const struct module_symbol *symbol)
{
    static const char *const names[] = {"exit", "quick_exit", "_exit", "abort"};
    if (symbol->type != STT_FUNC || module->is_loader)
        return;
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (strcmp(symbol->name, names[i]) == 0)
            hooks_add(symbol->address, on_exit_call, names[i]);
    if (strcmp(symbol->name, "__libc_freeres") == 0 && !routine_settings.free_c_runtime)
        routine_settings.free_c_runtime = (void (*)(void))symbol->address;
    if (strcmp(symbol->name, "_ZN9__gnu_cxx9__freeresEv") == 0)
        routine_settings.free_cxx_runtime = (void (*)(void))symbol->address;
}

void heap_module_loaded(struct engine_module *module)
{
    if (module->is_engine)
        return;
    process_module_loaded(module);
    module_each_symbol(module, hook_exit);
}

void heap_module_unloaded(struct engine_module *module)
{
    if (range_contains(module->code, (uintptr_t)routine_settings.free_cxx_runtime))
        routine_settings.free_cxx_runtime = NULL;
    stack_host.unload_count++;
}

void heap_thread_started(struct engine_thread *thread)
{
    struct heap_thread *own = heap_thread(thread);
    own->is_described = own->is_exiting = false;
    own->stack_top = thread->registers[RSP] - 1;
}

static void describe_thread(struct heap_thread *own)
{
    struct ledger_thread *record = &process_ledger.threads[own->index];
    record->busy_address = (uintptr_t)&own->busy;
    record->tid = RAW_SYSCALL(gettid, 0);
    RAW_SYSCALL(prctl, PR_GET_NAME, (long)record->name);
}

bool heap_enter_slow(struct heap_thread *own)
{
    if (!process_has_ledger)
        return false;
    _Atomic uint32_t *gate = &process_ledger.header->gate;
    if (*gate & LEDGER_RISEN)
        ledger_writer_await_snapshot(&process_ledger);
    ledger_writer_wait(&process_ledger, gate, LEDGER_HOLD);
    if (*gate & LEDGER_STOPPED)
        return false;
    if (own->is_described)
        return true;
    if (own->sites && process_ledger.claimed[LEDGER_THREADS] > DISTINCT_THREADS) {
        process_ledger.threads[own->index].reused = true;
    } else {
        uint32_t index = ledger_writer_claim(&process_ledger, LEDGER_THREADS, 1);
        if (!index)
            return false;
        own->sites = engine_allocate(sizeof *own->sites);
        own->index = own->sites->index.thread = index;
    }
    describe_thread(own);
    site_cache_adopt(own->sites, own->stack_top);
    return own->is_described = true;
}

static void count_inherited(const struct live_block *block)
{
    ledger_count(&process_ledger, process_ledger.sites[block->site].thread, block->site,
                 LEDGER_ALLOCATED, block->size_bytes);
    process_ledger.header->inherited_blocks++;
}

void heap_before_fork(void)
{
    process_before_fork();
    slots_lock();
}

bool heap_after_fork(struct engine_thread *thread, bool in_child)
{
    slots_unlock();
    if (!in_child || !process_reopen())
        return false;
    struct ledger_header *header = process_ledger.header;
    header->inherited_blocks = 0;
    block_table_each(&heap_blocks, count_inherited);
    header->inherited_bytes = heap_total_live_bytes(header);
    for (struct engine_thread *other = threads; other; other = other->older)
        heap_thread(other)->busy = false;
    if (heap_thread(thread)->is_described)
        describe_thread(heap_thread(thread));
    return true;
}

void heap_ending(struct engine_thread *thread, const struct engine_ending *ending)
{
    const struct heap_thread *own = heap_thread(thread);
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    bool is_within_call = own->is_exiting && (!ending->signal || ending->signal == SIGABRT) &&
                          own->exit_caller.registers[CFI_RSP] > thread->registers[RSP];
    process_ending(thread, ending, is_within_call ? &own->exit_caller : &frame);
}
