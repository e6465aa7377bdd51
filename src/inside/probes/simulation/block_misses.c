#include "probes/simulation/block_misses.h"

#include <string.h>

#include "engine/cache/hooks.h"
#include "engine/engine.h"
#include "engine/services/returns.h"
#include "probes/calls/calls_file.h"
#include "probes/heap/allocator_symbols.h"

enum {
    BLOCKS_MAX = 1 << 27,
    LEAVES_MAX = 1 << 22,
    GRANULE_BYTES = 8,
    REGION_BITS = 30,
    REGION_PAGES = (1 << REGION_BITS) / PAGE_BYTES,
    REGION_COUNT = 1 << (47 - REGION_BITS),
    SITE_DEPTH = 16,
};

struct followed_block {
    uint64_t start; /* of a free one: the number of the next */
    uint64_t bytes;
    uint32_t site; /* a slot */
};

/* The way from an address to a block's number. A number stays when its block is freed, so it is
 * believed only if that block still has the address. The engine's lock guards all changes. */
struct followed_page {
    uint32_t whole; /* a block that covers all of it */
    uint32_t leaf;  /* for those that do not */
};

static struct followed_page *regions[REGION_COUNT];
static uint32_t (*leaves)[PAGE_BYTES / GRANULE_BYTES];
static struct followed_block *blocks; /* number 0 is always empty, and so is leaf 0 */
static uint32_t last_block, last_leaf, first_free;

/** A call of an allocator that has not returned yet. */
struct pending_block {
    uint64_t bytes, result_address;
    struct range old; /* the block that is being resized, and lives on if that fails; or empty */
    uint32_t site, old_site;
};

LEAN_INLINE bool holds(const struct followed_block *block, uint64_t address)
{
    return address - block->start < block->bytes;
}

LEAN_INLINE struct followed_block *find_block(uint64_t address)
{
    const struct followed_page *region =
        address >> REGION_BITS < REGION_COUNT
            ? __atomic_load_n(&regions[address >> REGION_BITS], __ATOMIC_ACQUIRE)
            : NULL;
    if (!region)
        return NULL;
    struct followed_page page = region[address / PAGE_BYTES % REGION_PAGES];
    struct followed_block *block = &blocks[page.whole];
    if (!holds(block, address))
        block = &blocks[leaves[page.leaf][address % PAGE_BYTES / GRANULE_BYTES]];
    return holds(block, address) ? block : NULL;
}

/* Returns the block, which is empty if none starts there. */
static struct followed_block remove_block(uint64_t start)
{
    struct followed_block *block = find_block(start);
    if (!block || block->start != start)
        return (struct followed_block){0};
    struct followed_block removed = *block;
    *block = (struct followed_block){.start = first_free};
    first_free = block - blocks;
    return removed;
}

static void mark_page(struct range part, uint32_t number)
{
    struct followed_page **region = &regions[part.start >> REGION_BITS];
    if (!*region)
        __atomic_store_n(region, engine_allocate(REGION_PAGES * sizeof **region), __ATOMIC_RELEASE);
    struct followed_page *page = &(*region)[part.start / PAGE_BYTES % REGION_PAGES];
    page->whole = range_size(part) == PAGE_BYTES ? number : 0;
    if (page->whole)
        return;
    if (!page->leaf && last_leaf + 1 == LEAVES_MAX) {
        calls_file_overflow();
        return;
    }
    if (!page->leaf)
        page->leaf = ++last_leaf;
    for (uint64_t at = align_down(part.start, GRANULE_BYTES); at < part.end; at += GRANULE_BYTES)
        leaves[page->leaf][at % PAGE_BYTES / GRANULE_BYTES] = number;
}

/* operator new gets its block from malloc, and then takes it over. */
static void add_block(struct followed_block block)
{
    const uint64_t limit = (uint64_t)REGION_COUNT << REGION_BITS;
    if (!block.bytes || block.start >= limit || block.bytes > limit - block.start)
        return;
    remove_block(block.start);
    if (!first_free && last_block + 1 == BLOCKS_MAX) {
        calls_file_overflow();
        return;
    }
    uint32_t number = first_free ?: ++last_block;
    first_free = blocks[number].start;
    blocks[number] = block;
    for (uint64_t at = block.start, end = at + block.bytes; at < end;) {
        struct range part = {at, min_u64(align_up(at + 1, PAGE_BYTES), end)};
        mark_page(part, number);
        at = part.end;
    }
}

static void on_return(struct engine_thread *thread, const void *data)
{
    const struct pending_block *pending = data;
    uint64_t start = thread->registers[RAX];
    if (pending->result_address &&
        ((uint32_t)start || !program_read(&start, pending->result_address, sizeof start)))
        return;
    engine_lock();
    if (!start) {
        add_block((struct followed_block){pending->old.start, range_size(pending->old),
                                          pending->old_site});
    } else {
        add_block((struct followed_block){start, pending->bytes, pending->site});
        struct allocation_totals *totals = calls_slot(thread, pending->site);
        totals->blocks++;
        totals->bytes += pending->bytes;
    }
    engine_unlock();
}

/* The shadow stack knows where the return addresses are. The allocator's own frame is not on it
 * yet. */
static unsigned read_callers(struct engine_thread *thread, uint64_t frames[SITE_DEPTH],
                             bool *is_cut)
{
    const struct call_frame *frame = thread->top_frame;
    unsigned count = 0;
    for (uint64_t sp = thread->registers[RSP], address;
         sp != UINT64_MAX && program_read(&address, sp, sizeof address); sp = frame->sp) {
        const struct engine_module *module = modules_find(address - 1);
        *is_cut = module && count == SITE_DEPTH;
        if (*is_cut || (!module && count))
            break;
        frames[count++] = probe_frame(module, address - 1);
        while (frame->sp <= sp)
            frame = call_stack_step(frame, -1);
    }
    return count;
}

/* The slot of the stack, or COST_NO_EDGE. */
static uint32_t find_site(struct engine_thread *thread, enum allocator allocator)
{
    uint64_t frames[SITE_DEPTH];
    bool is_cut = false;
    uint32_t slot = COST_NO_EDGE;
    struct allocation_node node = {0};
    for (unsigned left = read_callers(thread, frames, &is_cut); left--; node.caller = slot) {
        struct cost_record record = {frames[left], .kind = COST_ALLOCATION, .count = 1};
        node.allocator = left ? 0 : allocator;
        node.is_cut = is_cut && !node.caller;
        __builtin_memcpy(record.lengths, &node, sizeof node);
        if ((slot = calls_file_slot(calls_file_intern(&record))) == COST_NO_EDGE)
            break;
    }
    return slot;
}

static uint64_t argument_at(const struct engine_thread *thread, unsigned position)
{
    return position ? thread->registers[function_argument_registers[position - 1]] : 0;
}

/* A block that is being resized is removed at once, since another thread may get its place. */
static void on_allocator(struct engine_thread *thread, const void *data)
{
    const struct allocator_function *function = data;
    engine_lock();
    struct followed_block old = remove_block(argument_at(thread, function->pointer));
    if (function->action == ACTION_ALLOCATE) {
        uint64_t bytes = allocator_function_bytes(function, argument_at(thread, function->size),
                                                  argument_at(thread, function->count));
        bool outlives_failure = bytes && !(function->traits & TRAIT_FREES_FAILED);
        struct pending_block pending = {bytes, argument_at(thread, function->result),
                                        range_at(old.start, outlives_failure ? old.bytes : 0),
                                        find_site(thread, function->allocator), old.site};
        returns_wrap(thread, on_return, &pending, sizeof pending);
    }
    engine_unlock();
}

/* One that copies a string has no size, and gets its block from another. */
static void hook_function(uint64_t address, const struct allocator_function *function)
{
    if (function->action == ACTION_FREE || (function->action == ACTION_ALLOCATE && function->size))
        hooks_add(address, on_allocator, function);
}

void block_misses_hook(struct engine_module *module)
{
    if (!blocks) {
        blocks = engine_allocate(BLOCKS_MAX * sizeof *blocks);
        leaves = engine_allocate(LEAVES_MAX * sizeof *leaves);
    }
    allocator_symbols_hook(module, hook_function);
}

void block_misses_reset(struct engine_thread *thread)
{
    struct simulated_core *core = core_of_thread(thread);
    if (core->has_miss_rows)
        memset(core->miss_row_buckets, 0, sizeof core->miss_row_buckets);
    core->has_miss_rows = false;
}

/* NULL if there is no room for a new one. */
LEAN_INLINE struct miss_row *find_row(struct engine_thread *thread, uint32_t site, uint32_t key,
                                      uint64_t offset)
{
    struct cost_area *area = area_of_thread(thread);
    struct simulated_core *core = core_of_thread(thread);
    struct miss_row *rows = (struct miss_row *)((char *)area + MISS_ROWS_START);
    uint32_t bucket = ((uint64_t)site << 32 | key) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    for (uint32_t *found;; bucket++) {
        found = &core->miss_row_buckets[bucket % MISS_ROW_BUCKETS];
        if (*found && rows[*found - 1].site == site && rows[*found - 1].key == key)
            return &rows[*found - 1];
        if (*found)
            continue;
        if (area->miss_row_count >= MISS_ROWS_MAX)
            return NULL;
        struct miss_row *row = &rows[area->miss_row_count];
        row->site = site;
        row->key = key;
        row->least_offset = row->most_offset = offset;
        core->has_miss_rows = true;
        *found = ++area->miss_row_count;
        return row;
    }
}

LEAN void block_misses_count(struct engine_thread *thread, const struct data_reference *reference,
                             uint64_t address, bool misses_last_level)
{
    const struct followed_block *block = find_block(address);
    if (!block || block->site == COST_NO_EDGE)
        return;
    uint64_t offset = address - block->start;
    uint32_t key = block->bytes <= MISS_SMALL_BLOCK_BYTES ? offset : reference->tally;
    struct miss_row *row = find_row(thread, block->site, key, offset);
    if (!row)
        return;
    /* Euclid's algorithm, which mostly ends at its first step. */
    uint64_t stride = row->stride;
    uint64_t distance =
        offset > row->least_offset ? offset - row->least_offset : row->least_offset - offset;
    while (stride) {
        uint64_t rest = distance % stride;
        distance = stride;
        stride = rest;
    }
    row->stride = distance;
    row->least_offset = offset < row->least_offset ? offset : row->least_offset;
    row->most_offset = offset > row->most_offset ? offset : row->most_offset;
    uint64_t *counts = &row->counts[reference->miss_event == EVENT_D1MR ? DATA_D1MR : DATA_D1MW];
    counts[0]++;
    counts[1] += misses_last_level;
}
