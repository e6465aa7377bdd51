/* The stack keeps the real return address, so that exceptions and crashes find all as it is alone.
 * Each place that a call returns to gets a hook for good. Unlike services/returns.h, that takes one
 * callout and no lock, since a thread has only one call to remember. */
#include "probes/run/forward.h"

#include <elf.h>
#include <string.h>

#include "base/text.h"
#include "engine/cache/hooks.h"
#include "engine/engine.h"
#include "ledger/writer/count.h"
#include "probes/heap/allocator_symbols.h"
#include "process/leftovers.h"
#include "process/pools.h"
#include "process/private_heaps.h"

enum {
    RECENT_PLACES = 1 << 12
};

/* The return addresses that have a hook, with the count of unloads at the time; and some of them
 * again, for threads to read without the lock. */
static struct map hooked_places;
static _Atomic uint64_t recent_places[RECENT_PLACES];

static const struct allocator_function own_work = {.action = ACTION_OWNS};

static uint64_t argument(const struct engine_thread *thread, unsigned number)
{
    return number ? thread->registers[function_argument_registers[number - 1]] : 0;
}

static void count_release(struct heap_thread *own, const struct live_block *block)
{
    ledger_count(&process.ledger, own->record->index, block->site,
                 block->address == own->record->newest_block ? LEDGER_FREED_SOON : LEDGER_FREED,
                 block->size_bytes);
}

static void forget(struct heap_thread *own, const struct live_block *block)
{
    count_release(own, block);
    if (unlikely(process_pools_are_told))
        process_pools_forget(own->record, range_at(block->address, block->size_bytes));
}

static void put(struct heap_thread *own, const struct live_block *block)
{
    unsigned level = block_level_for(block->size_bytes);
    uint64_t *entry = block_table_entry(&process.blocks, level, block->address);
    if (unlikely(!entry))
        engine_run_out();
    if (unlikely(*entry)) { /* its free went unseen */
        struct live_block stale = block_entry_unpack(level, entry, block->address);
        count_release(own, &stale);
    }
    block_entry_store(entry, level, block);
}

static void release(struct heap_thread *own, uint64_t address)
{
    struct live_block block;
    if (heap_enter(own) && block_table_take(&process.blocks, address, &block))
        forget(own, &block);
    heap_leave(own);
}

/* A reused block still has its last owner's pointers, which would keep lost blocks reachable. */
static void clear(const struct forwarded_call *call, struct range block)
{
    const struct ledger_layout *layout = &process.ledger.header->layout;
    if (call->function->traits & (TRAIT_ZEROES | TRAIT_TEXT) ||
        process.ledger.control->keep_leftovers)
        return;
    if (unlikely(call->old.address)) {
        /* The program may have used more of the old block than it had asked for. */
        if (!call->old.site || layout->asked_usable_size || layout->has_foreign_hooks)
            return;
        block.start = min_u64(block.start + call->old.size_bytes, block.end);
    }
    if (likely(range_size(block) < PAGE_BYTES))
        memset((void *)block.start, 0, range_size(block));
    else
        leftovers_clear(block, false);
}

/* The block that the call has given, or 0. */
static uint64_t read_result(struct forwarded_call *call, uint64_t result)
{
    const struct allocator_function *function = call->function;
    if (unlikely(function->action == ACTION_STRETCH)) {
        uint64_t wanted = call->bytes;
        call->bytes = min_u64(result, wanted + call->extra_bytes);
        return result >= wanted ? call->old.address : 0;
    }
    if (unlikely(function->result))
        result = (int)result == 0 ? *(const uint64_t *)call->result_address : 0;
    if (unlikely(function->traits & TRAIT_TEXT) && result)
        call->bytes = allocator_function_text_bytes(function, (const char *)result);
    return result;
}

static void record(struct heap_thread *own, struct forwarded_call *call, uint64_t address)
{
    bool has_failed = !address && call->bytes && !(call->function->traits & TRAIT_FREES_FAILED);
    if (unlikely(call->old.site))
        (has_failed ? put : address == call->old.address ? count_release : forget)(own, &call->old);
    if (unlikely(!address || !call->site))
        return;
    clear(call, range_at(address, call->bytes));
    put(own, &(struct live_block){address, call->bytes, call->site,
                                  RELAXED_LOAD(process.ledger.header->stamp)});
    own->record->newest_block = address;
    ledger_count(&process.ledger, own->record->index, call->site, LEDGER_ALLOCATED, call->bytes);
    if (unlikely(call->heap || private_heaps_exist) && address != call->old.address)
        private_heaps_join(call->heap, address);
}

static void finish(struct forward_thread *own, uint64_t address)
{
    if (heap_enter(&own->heap))
        record(&own->heap, &own->call, address);
    heap_leave(&own->heap);
    own->call.function = NULL;
}

static void on_return(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    struct forward_thread *own = forward_thread(thread);
    if (likely(own->call.function && own->call.sp + 8 == thread->registers[RSP]))
        finish(own, read_result(&own->call, thread->registers[RAX]));
}

/* The call that throws never returns, and has given nothing. */
static void on_throw(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    if (forward_thread(thread)->call.function)
        finish(forward_thread(thread), 0);
}

__attribute__((noinline)) static void hook_place(uint64_t address, _Atomic uint64_t *recent)
{
    engine_lock();
    if (map_find(&hooked_places, address, process.unload_count) == NO_INDEX) {
        engine_map_set(&hooked_places, address, process.unload_count, 0);
        hooks_add(address, on_return, NULL);
    }
    *recent = address;
    engine_unlock();
}

static struct forwarded_call *begin(struct engine_thread *thread,
                                    const struct allocator_function *function)
{
    uint64_t sp = thread->registers[RSP], address = *(const uint64_t *)sp;
    _Atomic uint64_t *recent = &recent_places[hash_u64(address) % RECENT_PLACES];
    if (unlikely(atomic_load_explicit(recent, memory_order_relaxed) != address))
        hook_place(address, recent);
    struct forwarded_call *call = &forward_thread(thread)->call;
    *call = (struct forwarded_call){function, sp, .return_address = address};
    return call;
}

/* A call that longjmp has left is over once the stack shows it. */
bool forward_is_inside(struct engine_thread *thread)
{
    struct forward_thread *own = forward_thread(thread);
    uint64_t word;
    if (likely(!own->call.function))
        return false;
    if (thread->registers[RSP] <= own->call.sp && program_read(&word, own->call.sp, sizeof word) &&
        word == own->call.return_address)
        return true;
    finish(own, 0);
    return false;
}

static void on_own_work(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    if (!forward_is_inside(thread))
        begin(thread, &own_work);
}

static void on_allocation(struct engine_thread *thread, const void *data)
{
    const struct allocator_function *function = data;
    struct heap_thread *own = heap_thread(thread);
    if (forward_is_inside(thread) || unlikely(argument(thread, function->buffer)))
        return;
    struct forwarded_call *call = begin(thread, function);
    call->bytes = allocator_function_bytes(function, argument(thread, function->size),
                                           argument(thread, function->count));
    call->extra_bytes = argument(thread, function->extra);
    call->result_address = argument(thread, function->result);
    call->heap = argument(thread, function->heap) ?: own->usual_heap;
    uint64_t old = argument(thread, function->pointer);
    if (unlikely(old && function->result) && !program_read(&old, old, sizeof old))
        old = 0;
    if (likely(heap_enter(own))) {
        call->site = heap_site(thread, function->allocator);
        /* The thread stays busy for as long as a live block is out of the table. */
        if (old && block_table_take(&process.blocks, old, &call->old))
            return;
    }
    call->old = (struct live_block){.address = old};
    heap_leave(own);
}

/* Within another call, the block is one that is out of the table already, or one that the program's
 * new-handler frees. */
static void on_release(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    struct forward_thread *own = forward_thread(thread);
    uint64_t address = thread->registers[RDI];
    if (likely(address && !(own->call.function && own->call.old.address)))
        release(&own->heap, address);
}

static void on_measure(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    if (process.has_ledger && !forward_is_inside(thread) &&
        !process.ledger.header->layout.asked_usable_size)
        process.ledger.header->layout.asked_usable_size = true;
}

static void on_heap(struct engine_thread *thread, const void *data)
{
    const struct allocator_function *function = data;
    struct heap_thread *own = heap_thread(thread);
    uint64_t heap = argument(thread, function->heap);
    if (function->action == ACTION_ENTER_HEAP) {
        own->usual_heap = heap;
        return;
    }
    own->usual_heap = own->usual_heap == heap ? 0 : own->usual_heap;
    for (uint64_t address = private_heaps_take(heap); address; address = private_heaps_take(heap))
        if (function->action == ACTION_FREE_HEAP)
            release(own, address);
}

static void hook(uint64_t address, const struct allocator_function *function)
{
    static callout_function *const by_action[] = {
        [ACTION_ALLOCATE] = on_allocation, [ACTION_FREE] = on_release,
        [ACTION_MEASURE] = on_measure,     [ACTION_STRETCH] = on_allocation,
        [ACTION_EXPAND] = on_allocation,   [ACTION_FREE_HEAP] = on_heap,
        [ACTION_DROP_HEAP] = on_heap,      [ACTION_ENTER_HEAP] = on_heap};
    /* Rust's functions go on to the C library's. */
    if (function->statement != STATES_LAYOUT && by_action[function->action])
        hooks_add(address, by_action[function->action], function);
}

static void hook_helper(struct engine_module *module, const struct module_symbol *symbol)
{
    if (symbol->type != STT_FUNC)
        return;
    if (strcmp(symbol->name, "__cxa_allocate_exception") == 0)
        hooks_add(symbol->address, on_throw, NULL);
    else if (module->probe_words[FOREIGN_MODULE_WORD] &&
             (allocator_name_is_mapper(symbol->name) ||
              allocator_name_is_housekeeper(symbol->name)) &&
             !ends_with(symbol->name, ".cold"))
        hooks_add(symbol->address, on_own_work, NULL);
}

bool forward_module_loaded(struct engine_module *module)
{
    bool has_allocator = allocator_symbols_hook(module, hook);
    module_each_symbol(module, hook_helper);
    return has_allocator;
}

void forward_module_unloaded(const struct engine_module *module)
{
    for (size_t i = 0; i < RECENT_PLACES; i++)
        if (range_contains(module->code, recent_places[i]))
            recent_places[i] = 0;
}
