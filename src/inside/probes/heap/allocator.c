#include "probes/heap/allocator.h"

#include <string.h>

#include "engine/message.h"
#include "ledger/writer/count.h"
#include "probes/heap/allocator_symbols.h"

enum {
    LEAST_ALIGNMENT = 16,
    /* jemalloc's flags: the logarithm of the alignment, and a request for zeros. */
    FLAGS_ALIGNMENT = 0x3f,
    FLAGS_ZERO = 0x40,
    /* The site of a block that the ledger knows nothing of. */
    UNRECORDED_SITE = (1 << LEDGER_SITE_BITS) - 1,
};

static const struct allocator_client *client;
static bool clears_leftovers;

struct request {
    struct engine_thread *thread;
    const struct allocator_function *function;
    bool is_recorded, zeroes;
    uint64_t bytes, alignment;
};

void allocator_start(const struct allocator_client *wanted)
{
    client = wanted;
    clears_leftovers = !process_ledger.control->keep_leftovers;
}

/* Arguments count from 1. */
static uint64_t *argument(struct engine_thread *thread, unsigned number)
{
    static const uint8_t registers[] = {RDI, RSI, RDX, RCX};
    return &thread->registers[registers[number - 1]];
}

/* No other block starts in the rest of the slot. */
static unsigned level_of(struct range slot, uint64_t address)
{
    return block_level_for(slot.end - address);
}

static bool peek(struct range slot, uint64_t address, struct live_block *out)
{
    unsigned level = level_of(slot, address);
    const uint64_t *entry = block_table_find(&heap_blocks, level, address);
    if (!entry || !*entry)
        return false;
    *out = block_entry_unpack(level, entry, address);
    return out->address == address && out->site;
}

bool allocator_find(struct range slot, struct live_block *out)
{
    for (uint64_t alignment = LEAST_ALIGNMENT;; alignment *= 2) {
        uint64_t address = align_up(slot.start + client->bytes_before, alignment);
        if (address >= slot.end)
            return false;
        if (peek(slot, address, out)) {
            out->site = out->site == UNRECORDED_SITE ? 0 : out->site;
            return true;
        }
    }
}

static void enter(const struct request *request, struct heap_block *block, uint32_t site)
{
    struct heap_thread *own = heap_thread(request->thread);
    block->live.site = site ? site : UNRECORDED_SITE;
    block->live.stamp = site ? RELAXED_LOAD(process_ledger.header->stamp) : 0;
    unsigned level = level_of(block->slot, block->live.address);
    uint64_t *entry = block_table_entry(&heap_blocks, level, block->live.address);
    if (unlikely(!entry))
        message_fatal("out of memory or address space");
    block_entry_store(entry, level, &block->live);
    block->live.site = site;
    own->newest_block = block->live.address;
    if (likely(site))
        ledger_count(&process_ledger, own->index, site, LEDGER_ALLOCATED, block->live.size_bytes);
}

static void remove_block(const struct request *request, struct heap_block *block)
{
    struct heap_thread *own = heap_thread(request->thread);
    uint64_t address = block->live.address;
    *block_table_find(&heap_blocks, level_of(block->slot, address), address) = 0;
    if (likely(block->live.site))
        ledger_count(&process_ledger, own->index, block->live.site,
                     address == own->newest_block ? LEDGER_FREED_SOON : LEDGER_FREED,
                     block->live.size_bytes);
}

static bool find_block(const struct request *request, uint64_t address, struct heap_block *out)
{
    block_table_prefetch(&heap_blocks, address);
    out->slot = slots_find(address);
    if (unlikely(!out->slot.end || !peek(out->slot, address, &out->live)))
        return false;
    if (unlikely(!request->is_recorded || out->live.site == UNRECORDED_SITE))
        out->live.site = 0;
    return true;
}

/* Its first @kept_bytes are about to be overwritten. */
static bool make_block(const struct request *request, uint64_t kept_bytes, struct heap_block *out)
{
    uint64_t bytes = request->bytes, alignment = request->alignment;
    if (unlikely((bytes | alignment) >= SLOTS_BYTES))
        return false;
    out->slot = slots_take(&heap_thread(request->thread)->slots, client->bytes_before + alignment -
                                                                     LEAST_ALIGNMENT + bytes +
                                                                     client->bytes_after);
    out->live.address = align_up(out->slot.start + client->bytes_before, alignment);
    out->live.size_bytes = bytes;
    uint64_t upcoming = heap_thread(request->thread)->slots.upcoming + client->bytes_before;
    prefetch((void *)upcoming);
    prefetch(block_table_find(&heap_blocks, level_of(out->slot, out->live.address), upcoming));
    kept_bytes = align_down(kept_bytes, LEAST_ALIGNMENT);
    if (out->slot.end && slot_is_small(out->slot) && (request->zeroes || clears_leftovers))
        memset((char *)out->live.address + kept_bytes, 0,
               align_up(bytes, LEAST_ALIGNMENT) - kept_bytes);
    return out->slot.end;
}

static uint32_t site_of(const struct request *request)
{
    return likely(request->is_recorded) ? heap_site(request->thread, request->function->allocator)
                                        : 0;
}

/* The program's own function fails as it should, with errno or an exception, for such a size. */
static void fail(const struct request *request)
{
    const struct allocator_function *function = request->function;
    *argument(request->thread, function->size) = INT64_MAX - 2 * PAGE_BYTES;
    if (function->pointer)
        *argument(request->thread, function->pointer) = 0;
}

static void answer(const struct request *request, uint64_t address)
{
    if (request->function->result)
        program_write(*argument(request->thread, request->function->result), &address, 8);
    thread_return(request->thread, request->function->result ? 0 : address);
}

static void allocate(const struct request *request)
{
    struct heap_block block;
    if (unlikely(!make_block(request, 0, &block))) {
        fail(request);
        return;
    }
    enter(request, &block, site_of(request));
    client->allocated(request->thread, &block);
    answer(request, block.live.address);
}

static enum family family_of(enum allocator allocator)
{
    return allocator == ALLOCATOR_NEW         ? FAMILY_NEW
           : allocator == ALLOCATOR_NEW_ARRAY ? FAMILY_NEW_ARRAY
                                              : FAMILY_MALLOC;
}

static void check_family(const struct request *request, const struct heap_block *block)
{
    if (client->mismatched && block->live.site && allocator_families_are_apart &&
        unlikely(family_of(process_ledger.sites[block->live.site].allocator) !=
                 family_of(request->function->allocator)))
        client->mismatched(request->thread, block, request->function->releaser);
}

static void release(const struct request *request, struct heap_block *block)
{
    remove_block(request, block);
    client->released(request->thread, block, request->function->releaser);
}

static bool stays_in_place(const struct request *request, const struct heap_block *old)
{
    uint64_t room = old->slot.end - old->live.address - client->bytes_after;
    return request->bytes <= room && (request->bytes >= room / 2 || room < PAGE_BYTES) &&
           old->live.address % request->alignment == 0;
}

static void resize(const struct request *request, struct heap_block *old)
{
    struct heap_block block = *old;
    uint64_t kept_bytes = min_u64(request->bytes, old->live.size_bytes);
    block.live.size_bytes = request->bytes;
    if (client->follows_blocks && stays_in_place(request, old)) {
        memset((char *)block.live.address + kept_bytes, 0, request->bytes - kept_bytes);
    } else if (make_block(request, kept_bytes, &block)) {
        memcpy((void *)block.live.address, (const void *)old->live.address, kept_bytes);
    } else {
        fail(request);
        return;
    }
    if (client->follows_blocks) {
        /* A thread may allocate only at its own sites. */
        bool is_own = old->live.site && process_ledger.sites[old->live.site].thread ==
                                            heap_thread(request->thread)->index;
        remove_block(request, old);
        enter(request, &block, is_own ? old->live.site : site_of(request));
        client->resized(request->thread, old, &block);
    } else {
        release(request, old);
        enter(request, &block, site_of(request));
        client->allocated(request->thread, &block);
    }
    answer(request, block.live.address);
}

/* Another allocator has entry points that are not known here, and gets back what they gave out. */
static void refuse(const struct request *request, uint64_t address)
{
    if (!slots_contain(address) && !allocator_symbols_are_whole(request->thread->rip) &&
        !range_contains((struct range){request->thread->registers[RSP],
                                       heap_thread(request->thread)->stack_top},
                        address))
        return;
    if (request->function->releaser)
        client->refused(request->thread, address, request->function->releaser);
    thread_return(request->thread, 0);
}

static void serve_block(const struct request *request, uint64_t address)
{
    const struct allocator_function *function = request->function;
    struct heap_block block;
    if (unlikely(!find_block(request, address, &block))) {
        refuse(request, address);
    } else if (!function->releaser) {
        thread_return(request->thread, block.live.size_bytes);
    } else {
        check_family(request, &block);
        if (function->size && (request->bytes || !function->frees_at_zero)) {
            resize(request, &block);
        } else {
            release(request, &block);
            thread_return(request->thread, 0);
        }
    }
}

/* False for an alignment that the program's own function is to reject. */
static bool read_request(struct request *request)
{
    const struct allocator_function *function = request->function;
    uint64_t alignment = function->is_paged ? PAGE_BYTES : LEAST_ALIGNMENT;
    request->bytes = function->size ? *argument(request->thread, function->size) : 0;
    request->zeroes = function->zeroes;
    if (function->count &&
        __builtin_mul_overflow(request->bytes, *argument(request->thread, function->count),
                               &request->bytes))
        request->bytes = UINT64_MAX;
    if (function->allocator == ALLOCATOR_PVALLOC && request->bytes < SLOTS_BYTES)
        request->bytes = align_up(request->bytes, PAGE_BYTES);
    if (function->flags) {
        uint64_t flags = *argument(request->thread, function->flags);
        alignment = UINT64_C(1) << (flags & FLAGS_ALIGNMENT);
        request->zeroes = flags & FLAGS_ZERO;
    }
    if (function->alignment)
        alignment = *argument(request->thread, function->alignment);
    if (function->result && (alignment < 8 || __builtin_popcountll(alignment) != 1))
        return false;
    request->alignment = alignment <= LEAST_ALIGNMENT
                             ? LEAST_ALIGNMENT
                             : UINT64_C(2)
                                   << (63 - __builtin_clzll(min_u64(alignment, SLOTS_BYTES) - 1));
    return true;
}

static void serve(struct engine_thread *thread, const void *function)
{
    struct request request = {.thread = thread, .function = function};
    uint64_t address = request.function->pointer ? *argument(thread, request.function->pointer) : 0;
    if (!address && !request.function->size) {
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

void allocator_module_loaded(struct engine_module *module)
{
    if (!module->is_engine && !module->is_loader && allocator_symbols_hook(module, serve) &&
        process_has_ledger)
        process_ledger.header->layout.has_allocator_hooks = true;
}
