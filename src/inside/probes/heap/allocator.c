#include "probes/heap/allocator.h"

#include <string.h>

#include "base/syscall.h"
#include "engine/cache/hooks.h"
#include "engine/engine.h"
#include "engine/message.h"
#include "ledger/writer/count.h"
#include "ledger/writer/private_memory.h"
#include "probes/heap/allocator_symbols.h"
#include "process/pools.h"
#include "process/private_heaps.h"

enum {
    LEAST_ALIGNMENT = 16,
    MOST_INLINE_BYTES = 1024,
    LEAST_MOVED_BYTES = 2 * SLOTS_HEAD_BYTES,
    /* jemalloc's flags: the logarithm of the alignment, and a request for zeros. */
    FLAGS_ALIGNMENT = 0x3f,
    FLAGS_ZERO = 0x40,
    /* The site of a block that the ledger knows nothing of. */
    UNRECORDED_SITE = (1 << LEDGER_SITE_BITS) - 1,
};

static const struct allocator_client *client;
static bool clears_leftovers, keeps_zero_resized;
static uint64_t wanted_alignment; /* of every block */
static bool has_offset_blocks;    /* some block does not start at a multiple of its alignment */

struct allocator_call {
    struct engine_thread *thread;
    const struct allocator_function *function;
    bool is_recorded, zeroes;
    uint64_t bytes, alignment, offset;
};

void allocator_start(const struct allocator_client *wanted)
{
    client = wanted;
    clears_leftovers = !process.ledger.control->keep_leftovers;
    keeps_zero_resized = process.ledger.control->check.keeps_zero_resized;
    wanted_alignment = max_u64(process.ledger.control->check.alignment, LEAST_ALIGNMENT);
}

/* Arguments count from 1. */
static uint64_t *argument(struct engine_thread *thread, unsigned number)
{
    return &thread->registers[function_argument_registers[number - 1]];
}

/* 0 for an argument that the function does not have. */
static uint64_t value_of(const struct allocator_call *request, unsigned number)
{
    return number ? *argument(request->thread, number) : 0;
}

void allocator_warn_of_refusal(struct engine_thread *thread, uint64_t address, const char *releaser)
{
    static _Atomic bool has_warned;
    (void)thread, (void)address;
    if (!atomic_exchange(&has_warned, true))
        message_warn(MESSAGE(
            "The program gave %s an address that is no live block. 'dowse check' says where.",
            releaser));
}

/* No other block starts in the rest of the slot, nor in the room that the next slot leaves. */
static unsigned level_of(struct range slot, uint64_t address)
{
    return block_level_for(slot.end + client->bytes_before - address);
}

/* Returns the first word of the block's entry, or 0. Another thread may be taking it out. */
static uint64_t peek(struct heap_block *block, uint64_t address)
{
    unsigned level = level_of(block->slot, address);
    block->entry = block_table_find(&process.blocks, level, address);
    if (!block->entry)
        return 0;
    uint64_t copy[2] = {__atomic_load_n(block->entry, __ATOMIC_ACQUIRE)};
    if (unlikely(level == BLOCK_LARGE_LEVEL))
        copy[1] = block->entry[1];
    block->live = block_entry_unpack(level, copy, address);
    return block->live.address == address && block->live.site ? copy[0] : 0;
}

bool allocator_find(struct range slot, struct live_block *out)
{
    uint64_t first = slot.start + client->bytes_before;
    struct heap_block block = {.slot = slot};
    bool is_found = false;
    for (uint64_t step = LEAST_ALIGNMENT; !is_found && align_up(first, step) < slot.end; step *= 2)
        is_found = peek(&block, align_up(first, step));
    for (uint64_t at = first; has_offset_blocks && !is_found && at < slot.end; at++)
        is_found = peek(&block, at);
    *out = block.live;
    if (is_found && out->site == UNRECORDED_SITE)
        out->site = 0;
    return is_found;
}

static void enter(const struct allocator_call *request, struct heap_block *block, uint32_t site)
{
    struct heap_thread *own = heap_thread(request->thread);
    block->live.site = site ? site : UNRECORDED_SITE;
    block->live.stamp = site ? RELAXED_LOAD(process.ledger.header->stamp) : 0;
    unsigned level = level_of(block->slot, block->live.address);
    uint64_t *entry = block_table_entry(&process.blocks, level, block->live.address);
    if (unlikely(!entry))
        engine_run_out();
    block_entry_store(entry, level, &block->live);
    block->live.site = site;
    own->record->newest_block = block->live.address;
    if (likely(site))
        ledger_count(&process.ledger, own->record->index, site, LEDGER_ALLOCATED,
                     block->live.size_bytes);
    uint64_t heap = value_of(request, request->function->heap) ?: own->usual_heap;
    if (unlikely(heap || private_heaps_exist))
        private_heaps_join(heap, block->live.address);
}

static void count_release(const struct allocator_call *request, struct heap_block *block)
{
    struct heap_thread *own = heap_thread(request->thread);
    uint64_t address = block->live.address;
    if (likely(block->live.site))
        ledger_count(&process.ledger, own->record->index, block->live.site,
                     address == own->record->newest_block ? LEDGER_FREED_SOON : LEDGER_FREED,
                     block->live.size_bytes);
}

/* Returns what peek does. */
static uint64_t find_block(const struct allocator_call *request, uint64_t address,
                           struct heap_block *out)
{
    out->slot = slots_find(address);
    out->has_lost_tail = false;
    uint64_t word = likely(out->slot.end) ? peek(out, address) : 0;
    if (unlikely(word && (!request->is_recorded || out->live.site == UNRECORDED_SITE)))
        out->live.site = 0;
    return word;
}

static void announce_taken(const struct allocator_call *request, uint64_t address)
{
    atomic_store_explicit(&heap_thread(request->thread)->taken_block, address,
                          memory_order_release);
}

/* Of the threads that try this at once, one succeeds. A program that has never had a second thread
 * is spared the locked instruction. */
static uint64_t try_to_take(const struct allocator_call *request, uint64_t address,
                            struct heap_block *out)
{
    uint64_t word = find_block(request, address, out), expected = word;
    if (unlikely(!word))
        return 0;
    if (!atomic_load_explicit(&threads, memory_order_relaxed)->older) {
        *out->entry = 0;
        return word;
    }
    announce_taken(request, address);
    if (likely(__atomic_compare_exchange_n(out->entry, &expected, 0, false, __ATOMIC_ACQ_REL,
                                           __ATOMIC_ACQUIRE)))
        return word;
    announce_taken(request, 0);
    return 0;
}

/* Takes a block out of the table, and returns what peek does. The caller announces when it is done
 * with the block. A thread that comes too late waits for that: by then the client knows the block
 * as freed, or realloc has left it in its place. */
static uint64_t take_block(const struct allocator_call *request, uint64_t address,
                           struct heap_block *out)
{
    /* The entry is seldom in the cache, and comes while the site is found. */
    block_table_prefetch(&process.blocks, address);
    out->release_site = client->wants_release_sites && likely(request->is_recorded)
                            ? heap_site(request->thread, ALLOCATOR_PLACE)
                            : 0;
    uint64_t word = try_to_take(request, address, out);
    if (likely(word))
        return word;
    for (struct engine_thread *other = threads; other; other = other->older)
        while (!other->is_free && heap_thread(other)->taken_block == address)
            RAW_SYSCALL(sched_yield, 0);
    return try_to_take(request, address, out);
}

/* @bytes is a multiple of LEAST_ALIGNMENT, and mostly too few to be worth a call. */
static void clear_units(uint64_t start, uint64_t bytes)
{
    if (unlikely(bytes > MOST_INLINE_BYTES)) {
        memset((void *)start, 0, bytes);
        return;
    }
    for (uint64_t done = 0; done < bytes; done += LEAST_ALIGNMENT)
        __builtin_memset((void *)(start + done), 0, LEAST_ALIGNMENT);
}

/* Its first @kept_bytes are about to be overwritten. */
static bool make_block(const struct allocator_call *request, uint64_t kept_bytes,
                       struct heap_block *out)
{
    uint64_t bytes = request->bytes, alignment = request->alignment;
    if (unlikely((bytes | alignment) >= SLOTS_BYTES))
        return false;
    uint64_t padding = alignment - LEAST_ALIGNMENT + (request->offset ? 2 * LEAST_ALIGNMENT : 0);
    out->slot = slots_take(&heap_thread(request->thread)->slots,
                           client->bytes_before + padding + bytes + client->bytes_after);
    out->live.address =
        align_up(out->slot.start + client->bytes_before + request->offset, alignment) -
        request->offset;
    out->live.size_bytes = bytes;
    out->kept_bytes = kept_bytes;
    out->is_defined = request->zeroes;
    uint64_t upcoming = heap_thread(request->thread)->slots.upcoming + client->bytes_before;
    prefetch((void *)upcoming);
    prefetch((char *)upcoming + bytes);
    block_table_prefetch_level(&process.blocks, level_of(out->slot, out->live.address), upcoming);
    kept_bytes = align_down(kept_bytes, LEAST_ALIGNMENT);
    if (out->slot.end && slot_is_small(out->slot) && (request->zeroes || clears_leftovers))
        clear_units(out->live.address + kept_bytes, align_up(bytes, LEAST_ALIGNMENT) - kept_bytes);
    return out->slot.end;
}

static uint32_t site_of(const struct allocator_call *request)
{
    const struct allocator_function *function = request->function;
    uint64_t alignment = client->misused ? value_of(request, function->alignment) : 0;
    return likely(request->is_recorded)
               ? heap_site(request->thread, ledger_site_key(function->allocator, alignment))
               : 0;
}

static void object_to(const struct allocator_call *request, enum error_detail detail,
                      const char *parameter, unsigned number)
{
    if (client->misused)
        client->misused(request->thread, NULL,
                        &(struct argument_fault){detail, allocator_name(request->function),
                                                 parameter, .argument = value_of(request, number)});
}

/* The program's own function fails as it should, with errno or an exception, for such a size. */
static void fail(const struct allocator_call *request)
{
    const struct allocator_function *function = request->function;
    if ((int64_t)value_of(request, function->count) < 0)
        object_to(request, DETAIL_NEGATIVE_SIZE, "nmemb", function->count);
    else if ((int64_t)value_of(request, function->size) < 0)
        object_to(request, DETAIL_NEGATIVE_SIZE, "size", function->size);
    else if (client->makes_room && !(function->traits & TRAIT_FREES_FAILED) &&
             client->makes_room(request->bytes)) {
        request->thread->leaves_block = true;
        return;
    }
    if (function->size)
        *argument(request->thread, function->size) = INT64_MAX - 2 * PAGE_BYTES;
    if (function->pointer && !function->result)
        *argument(request->thread, function->pointer) = 0;
}

static void answer(const struct allocator_call *request, uint64_t address)
{
    if (request->function->result)
        program_write(*argument(request->thread, request->function->result), &address, 8);
    thread_return(request->thread, request->function->result ? 0 : address);
}

static void allocate(const struct allocator_call *request)
{
    struct heap_block block;
    if (unlikely(!make_block(request, 0, &block))) {
        fail(request);
        return;
    }
    if (unlikely(request->function->text)) {
        uint64_t copied = request->bytes - allocator_function_letter_bytes(request->function);
        memcpy((void *)block.live.address, (void *)value_of(request, request->function->text),
               copied);
    }
    enter(request, &block, site_of(request));
    client->allocated(request->thread, &block);
    answer(request, block.live.address);
}

/* If so, it says how in @out. */
static bool is_mismatched(const struct allocator_call *request, const struct heap_block *block,
                          struct argument_fault *out)
{
    if (!client->misused || !block->live.site || !allocator_families_are_apart)
        return false;
    const struct allocator_function *function = request->function;
    const struct ledger_site *site = &process.ledger.sites[block->live.site];
    uint64_t bytes = value_of(request, function->stated_size);
    uint64_t alignment = value_of(request, function->stated_alignment);
    if (unlikely(allocator_family(site->allocator) != allocator_family(function->allocator)))
        *out = (struct argument_fault){DETAIL_NONE, .routine = allocator_releaser(function)};
    else if (unlikely(size_is_misstated(function, bytes, block->live.size_bytes)))
        *out =
            (struct argument_fault){DETAIL_WRONG_SIZE, allocator_name(function), .argument = bytes};
    else if (unlikely(alignment_is_misstated(function, alignment, site)) &&
             allocator_forms_are_apart)
        *out = (struct argument_fault){DETAIL_WRONG_ALIGNMENT, allocator_name(function), NULL,
                                       alignment, site_alignment(site)};
    else
        return false;
    return true;
}

/* As take_block. A mismatch is reported with the block back in the table, to be described. */
static uint64_t take_for_release(const struct allocator_call *request, uint64_t address,
                                 struct heap_block *out)
{
    uint64_t word = take_block(request, address, out);
    struct argument_fault fault;
    if (likely(!word || !is_mismatched(request, out, &fault)))
        return word;
    __atomic_store_n(out->entry, word, __ATOMIC_RELEASE);
    announce_taken(request, 0);
    client->misused(request->thread, out, &fault);
    return take_block(request, address, out);
}

static void release(const struct allocator_call *request, struct heap_block *block)
{
    count_release(request, block);
    if (unlikely(process_pools_are_told) && request->is_recorded)
        process_pools_forget(heap_thread(request->thread)->record,
                             range_at(block->live.address, block->live.size_bytes));
    client->released(request->thread, block, allocator_releaser(request->function));
}

void allocator_release_block(struct engine_thread *thread, bool is_recorded, uint64_t address,
                             uint32_t release_site, const char *releaser)
{
    struct allocator_call request = {thread, .is_recorded = is_recorded};
    struct heap_block block = {.release_site = release_site};
    if (try_to_take(&request, address, &block)) {
        count_release(&request, &block);
        client->released(thread, &block, releaser);
    }
    announce_taken(&request, 0);
}

bool allocator_resize_in_place(struct engine_thread *thread, bool is_recorded, struct range bytes)
{
    struct allocator_call request = {thread, &(struct allocator_function){0},
                                     .is_recorded = is_recorded};
    struct heap_block block;
    if (bytes.end > slots_find(bytes.start).end - client->bytes_after ||
        !try_to_take(&request, bytes.start, &block))
        return false;
    /* A thread may allocate only at its own sites. */
    struct heap_thread *own = heap_thread(thread);
    uint32_t site = block.live.site;
    if (site && process.ledger.sites[site].thread != own->record->index) {
        struct unwind_frame frame;
        thread_unwind_frame(thread, &frame);
        site = heap_site_of_frame(own, &frame, process.ledger.sites[site].allocator);
    }
    count_release(&request, &block);
    block.live.size_bytes = range_size(bytes);
    enter(&request, &block, site);
    announce_taken(&request, 0);
    return true;
}

static bool stays_in_place(const struct allocator_call *request, const struct heap_block *old)
{
    uint64_t room = old->slot.end - old->live.address - client->bytes_after;
    return request->bytes <= room && (request->bytes >= room / 2 || room < PAGE_BYTES) &&
           (old->live.address + request->offset) % request->alignment == 0;
}

/* Zeroes a block from @offset on, and makes no more of a large one resident. */
static void clear_rest(const struct heap_block *block, uint64_t offset)
{
    uint64_t start = block->live.address + offset;
    uint64_t end = block->live.address + block->live.size_bytes;
    if (!slot_is_small(block->slot) && end > align_up(start, PAGE_BYTES)) {
        uint64_t pages = align_up(start, PAGE_BYTES);
        private_discard((void *)pages, align_up(end, PAGE_BYTES) - pages);
        end = pages;
    }
    memset((void *)start, 0, end - start);
}

/* After a copy, a stale pointer still reads what it used to, and the program goes on. That is given
 * up only for a block that is unmapped anyway, or that is resized again and again in small steps.
 */
static bool is_too_dear_to_copy(const struct heap_block *old, uint64_t bytes)
{
    uint64_t least = min_u64(bytes, old->live.size_bytes);
    uint64_t step = max_u64(bytes, old->live.size_bytes) - least;
    enum allocator allocator =
        old->live.site ? process.ledger.sites[old->live.site].allocator : ALLOCATOR_REALLOC;
    return least > LEAST_MOVED_BYTES &&
           (!slot_is_kept(old->slot) ||
            (step < least / 8 &&
             (allocator == ALLOCATOR_REALLOC || allocator == ALLOCATOR_REALLOCARRAY)));
}

static void move_contents(struct heap_block *old, const struct heap_block *block, uint64_t bytes)
{
    uint64_t lead = old->live.address - old->slot.start;
    if (unlikely(!slot_is_small(block->slot)) && is_too_dear_to_copy(old, block->live.size_bytes) &&
        lead == block->live.address - block->slot.start &&
        slots_move_tail(old->slot, block->slot)) {
        old->has_lost_tail = true;
        clear_rest(block, bytes);
        bytes = SLOTS_HEAD_BYTES - min_u64(lead, SLOTS_HEAD_BYTES);
    }
    memcpy((void *)block->live.address, (const void *)old->live.address, bytes);
}

static bool make_successor(const struct allocator_call *request, const struct heap_block *old,
                           struct heap_block *out)
{
    struct slot_cache *slots = &heap_thread(request->thread)->slots;
    slots->replaced_bytes = old->live.size_bytes;
    bool is_made = make_block(request, min_u64(request->bytes, old->live.size_bytes), out);
    slots->replaced_bytes = 0;
    return is_made;
}

static void resize(const struct allocator_call *request, struct heap_block *old, uint64_t old_word)
{
    struct heap_block block = *old;
    uint64_t kept_bytes = min_u64(request->bytes, old->live.size_bytes);
    block.live.size_bytes = request->bytes;
    if (client->follows_blocks && stays_in_place(request, old)) {
        clear_rest(&block, kept_bytes);
    } else if (make_successor(request, old, &block)) {
        move_contents(old, &block, kept_bytes);
        if (client->moved)
            client->moved(request->thread, old, &block);
    } else {
        if (request->function->traits & TRAIT_FREES_FAILED)
            release(request, old);
        else
            __atomic_store_n(old->entry, old_word, __ATOMIC_RELEASE);
        fail(request);
        return;
    }
    if (client->follows_blocks) {
        /* A thread may allocate only at its own sites. */
        bool is_own = old->live.site && process.ledger.sites[old->live.site].thread ==
                                            heap_thread(request->thread)->record->index;
        count_release(request, old);
        enter(request, &block, is_own ? old->live.site : site_of(request));
        client->resized(request->thread, old, &block);
    } else {
        release(request, old);
        enter(request, &block, site_of(request));
        client->allocated(request->thread, &block);
    }
    answer(request, block.live.address);
}

/* Another allocator may have entry points that are not known here, and gets back what they gave. */
static void refuse(const struct allocator_call *request, uint64_t address)
{
    struct engine_thread *thread = request->thread;
    const struct engine_module *module = modules_find(thread->rip);
    struct range stack = {thread->registers[RSP], heap_thread(thread)->stack_top};
    if (!slots_contain(address) && (!module || module->probe_words[FOREIGN_MODULE_WORD]) &&
        !range_contains(stack, address)) {
        if (request->function->action <= ACTION_FREE &&
            modules_find(*(const uint64_t *)thread->registers[RSP]) != module)
            process_note_unchecked("some of the blocks that it freed",
                                   "they came from no function of the allocator's that dowse "
                                   "knows, or they were no blocks at all");
        return;
    }
    if (request->function->action == ACTION_FREE || request->function->action == ACTION_ALLOCATE)
        client->refused(thread, address, allocator_releaser(request->function));
    thread_return(thread, 0);
}

/* A block never grows in place for a function that could not move it. */
static uint64_t answer_about(const struct allocator_call *request, const struct live_block *block)
{
    uint64_t heap = value_of(request, request->function->heap);
    if (request->function->action == ACTION_EXPAND)
        return request->bytes <= block->size_bytes ? block->address : 0;
    if (request->function->action == ACTION_OWNS)
        return !heap || private_heaps_may_have(heap, block->address);
    return block->size_bytes;
}

static void serve_block(const struct allocator_call *request, uint64_t address)
{
    const struct allocator_function *function = request->function;
    struct heap_block block;
    bool only_asks = function->action != ACTION_FREE && function->action != ACTION_ALLOCATE;
    bool is_to_zero = function->traits & TRAIT_FREES_AT_ZERO && !request->bytes;
    if (unlikely(is_to_zero) && client->misused && find_block(request, address, &block))
        client->misused(request->thread, &block,
                        &(struct argument_fault){DETAIL_ZERO_SIZE, .routine = "realloc"});
    uint64_t word = only_asks ? find_block(request, address, &block)
                              : take_for_release(request, address, &block);
    if (unlikely(!word)) {
        if (function->statement != STATES_LAYOUT)
            refuse(request, address);
    } else if (only_asks) {
        thread_return(request->thread, answer_about(request, &block.live));
    } else {
        if (function->size && (!is_to_zero || keeps_zero_resized)) {
            resize(request, &block, word);
        } else {
            release(request, &block);
            thread_return(request->thread, 0);
        }
        announce_taken(request, 0);
    }
}

/* False if the string cannot be read, which is for the program's own function to find. */
static bool measure_text(struct allocator_call *request)
{
    const struct allocator_function *function = request->function;
    uint64_t most = function->limit ? value_of(request, function->limit) : UINT64_MAX;
    uint64_t start = value_of(request, function->text),
             step = allocator_function_letter_bytes(function);
    uint32_t letter = 1;
    for (request->bytes = 0; letter; request->bytes += step) {
        letter = 0;
        if (request->bytes < most && !program_read(&letter, start + request->bytes, step))
            return false;
    }
    request->zeroes = true;
    return true;
}

/* False for a call that the program's own function is to serve, or to reject. */
static bool read_request(struct allocator_call *request)
{
    const struct allocator_function *function = request->function;
    request->bytes = allocator_function_bytes(function, value_of(request, function->size),
                                              value_of(request, function->count));
    request->zeroes = function->traits & TRAIT_ZEROES;
    if (function->traits & TRAIT_PAGED)
        request->alignment = max_u64(request->alignment, PAGE_BYTES);
    if (unlikely(function->traits & TRAIT_TEXT))
        return function->text && measure_text(request);
    if (likely(!function->alignment && !function->flags))
        return true;
    uint64_t alignment = value_of(request, function->alignment);
    if (function->flags) {
        alignment = UINT64_C(1) << (value_of(request, function->flags) & FLAGS_ALIGNMENT);
        request->zeroes = value_of(request, function->flags) & FLAGS_ZERO;
    }
    if (function->alignment && !alignment_is_valid(function, alignment)) {
        object_to(request, DETAIL_BAD_ALIGNMENT, "alignment", function->alignment);
        if (function->result)
            return false;
    }
    while (request->alignment < min_u64(alignment, SLOTS_BYTES))
        request->alignment *= 2;
    request->offset = alignment ? value_of(request, function->offset) % alignment : 0;
    has_offset_blocks |= request->offset != 0;
    return true;
}

/* The program's own function then goes on, to do the rest. */
static void serve_heap(struct allocator_call *request)
{
    struct heap_thread *own = heap_thread(request->thread);
    uint64_t heap = value_of(request, request->function->heap);
    if (request->function->action == ACTION_ENTER_HEAP) {
        own->usual_heap = heap;
        return;
    }
    if (own->usual_heap == heap)
        own->usual_heap = 0;
    for (uint64_t address = private_heaps_take(heap); address; address = private_heaps_take(heap)) {
        struct heap_block block;
        request->is_recorded = heap_enter(own);
        if (request->function->action == ACTION_FREE_HEAP && take_block(request, address, &block))
            release(request, &block);
        announce_taken(request, 0);
        heap_leave(own);
    }
}

static bool is_called_by_starter(const struct engine_thread *thread)
{
    return unlikely(allocator_starter.end) &&
           range_contains(allocator_starter, *(const uint64_t *)thread->registers[RSP]);
}

static void serve_aligned(struct engine_thread *thread, const struct allocator_function *function,
                          uint64_t least_alignment)
{
    struct allocator_call request = {
        .thread = thread, .function = function, .alignment = least_alignment};
    if (is_called_by_starter(thread))
        return;
    if (client->called)
        client->called(thread, function);
    if (unlikely(function->action >= ACTION_FREE_HEAP)) {
        serve_heap(&request);
        return;
    }
    uint64_t address = value_of(&request, function->pointer);
    if (unlikely(function->result && function->pointer) && !program_read(&address, address, 8))
        return;
    if (!address && function->action != ACTION_ALLOCATE) {
        thread_return(thread, 0);
        return;
    }
    if (!read_request(&request))
        return;
    request.is_recorded = heap_enter(heap_thread(thread));
    if (address)
        serve_block(&request, address);
    else
        allocate(&request);
    heap_leave(heap_thread(thread));
}

static void serve(struct engine_thread *thread, const void *function)
{
    serve_aligned(thread, function, wanted_alignment);
}

/* Mostly Rust's function would only jump to realloc, and to answer here saves a second callout.
 * For a larger alignment it goes on, to allocate, copy and free. */
static void serve_rust_realloc(struct engine_thread *thread, const void *data)
{
    struct allocator_call request = {.thread = thread, .function = data};
    if (value_of(&request, request.function->stated_alignment) <=
        min_u64(NATURAL_ALIGNMENT, value_of(&request, request.function->size))) {
        serve(thread, data);
        return;
    }
    request.is_recorded = heap_enter(heap_thread(thread));
    struct heap_block block;
    struct argument_fault fault;
    if (find_block(&request, value_of(&request, request.function->pointer), &block) &&
        is_mismatched(&request, &block, &fault) && fault.detail)
        client->misused(thread, &block, &fault);
    heap_leave(heap_thread(thread));
}

/* Nearly all calls are of functions that take only a size, or a pointer and what they state of it.
 * For each of the two, the compiler makes a copy of `serve` that has nothing else. */

static struct allocator_function plain_allocation(const struct allocator_function *like)
{
    return (struct allocator_function){ACTION_ALLOCATE, .allocator = like->allocator, .size = 1};
}

static struct allocator_function plain_release(const struct allocator_function *like)
{
    return (struct allocator_function){ACTION_FREE,
                                       .allocator = like->allocator,
                                       .pointer = 1,
                                       .stated_size = like->stated_size,
                                       .stated_alignment = like->stated_alignment,
                                       .statement = like->statement};
}

__attribute__((flatten)) static void serve_allocation(struct engine_thread *thread,
                                                      const void *data)
{
    struct allocator_function function = plain_allocation(data);
    serve_aligned(thread, &function, LEAST_ALIGNMENT);
}

__attribute__((flatten)) static void serve_release(struct engine_thread *thread, const void *data)
{
    struct allocator_function function = plain_release(data);
    serve_aligned(thread, &function, LEAST_ALIGNMENT);
}

static void hook(uint64_t address, const struct allocator_function *function)
{
    struct allocator_function allocation = plain_allocation(function),
                              freeing = plain_release(function);
    if (function->statement == STATES_LAYOUT && !client->misused)
        return;
    hooks_add(address,
              function->statement == STATES_LAYOUT && function->action != ACTION_FREE
                  ? serve_rust_realloc
              : wanted_alignment > LEAST_ALIGNMENT                    ? serve
              : memcmp(function, &allocation, sizeof allocation) == 0 ? serve_allocation
              : memcmp(function, &freeing, sizeof freeing) == 0       ? serve_release
                                                                      : serve,
              function);
}

void allocator_module_loaded(struct engine_module *module)
{
    if (module->is_engine || module->is_loader || !allocator_symbols_hook(module, hook) ||
        !process.has_ledger)
        return;
    process.ledger.header->layout.has_allocator_hooks = true;
    if (module->probe_words[FOREIGN_MODULE_WORD])
        process.ledger.header->layout.has_foreign_hooks = true;
}
