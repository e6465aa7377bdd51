#include "probes/check/check_pools.h"

#include "engine/engine.h"
#include "engine/message.h"
#include "ledger/writer/count.h"
#include "probes/check/check_requests.h"
#include "probes/heap/heap.h"
#include "process/pools.h"

enum {
    POOLS_MAX = 1 << 22,
    PIECES_MAX = 1 << 26,
};

struct pool {
    uint64_t red_zone_bytes;
    uint32_t newest_piece;
    bool exists, zeroes;
};

/* One for each address at which a pool has ever had a block. Number 0 is unused. */
struct piece {
    struct freed_block block;
    uint32_t older; /* in its pool */
    bool is_live, is_in_table;
};

static struct pool *pools;
static struct piece *pieces;
static uint32_t pool_count, piece_count;
static struct map pools_by_name, pieces_by_address;

static struct pool *open_pool(uint64_t name)
{
    if (!pools) {
        pools = engine_allocate(POOLS_MAX * sizeof *pools);
        pieces = engine_allocate(PIECES_MAX * sizeof *pieces);
    }
    if (map_find(&pools_by_name, name, 0) == NO_INDEX) {
        if (pool_count == POOLS_MAX)
            message_fatal("the program has too many pools");
        engine_map_set(&pools_by_name, name, 0, pool_count++);
    }
    return &pools[map_find(&pools_by_name, name, 0)];
}

bool check_pools_zeroes(uint64_t pool)
{
    return open_pool(pool)->zeroes;
}

void check_pools_create(uint64_t pool, uint64_t red_zone_bytes, bool zeroes)
{
    open_pool(pool)->zeroes = zeroes;
    open_pool(pool)->red_zone_bytes = red_zone_bytes;
    open_pool(pool)->exists = true;
}

bool check_pools_exists(uint64_t pool)
{
    return open_pool(pool)->exists;
}

void check_pools_rename(uint64_t pool, uint64_t name)
{
    struct pool *old = open_pool(pool), *other = open_pool(name);
    engine_map_set(&pools_by_name, name, 0, old - pools);
    engine_map_set(&pools_by_name, pool, 0, other - pools);
}

static uint32_t site_here(struct engine_thread *thread, enum allocator allocator)
{
    struct unwind_frame frame;
    thread_unwind_frame(thread, &frame);
    return heap_site_of_frame(heap_thread(thread), &frame, allocator);
}

static void count(struct engine_thread *thread, const struct piece *piece,
                  enum ledger_change_kind kind)
{
    struct process_thread *record = heap_thread(thread)->record;
    struct live_block block = {piece->block.address, piece->block.size_bytes, piece->block.site, 0};
    if (piece->is_in_table)
        ledger_count(&process.ledger, record->index, block.site, kind, block.size_bytes);
    else
        process_pools_serve(
            record, kind == LEDGER_ALLOCATED ? DOWSE_POOL_ALLOCATED : DOWSE_POOL_FREED, block);
}

static void end_piece(struct engine_thread *thread, struct piece *piece, bool bytes_stay)
{
    struct freed_block *block = &piece->block;
    if (heap_enter(heap_thread(thread)) && block->site) {
        if (piece->is_in_table)
            block_table_take(&process.blocks, block->address, &(struct live_block){0});
        count(thread, piece, LEDGER_FREED);
        block->freed_site = site_here(thread, ALLOCATOR_PLACE);
    }
    heap_leave(heap_thread(thread));
    block->releaser = "its pool";
    piece->is_live = false;
    if (!bytes_stay)
        check_requests_mark(thread, range_at(block->address, block->size_bytes), true);
}

void check_pools_trim(struct engine_thread *thread, uint64_t name, struct range kept)
{
    struct pool *pool = open_pool(name);
    for (uint32_t i = pool->newest_piece; i; i = pieces[i].older)
        if (pieces[i].is_live && !range_contains(kept, pieces[i].block.address))
            end_piece(thread, &pieces[i], false);
    pool->exists &= kept.end > 0;
}

static struct piece *open_piece(struct pool *pool, uint64_t address)
{
    uint32_t number = map_find(&pieces_by_address, address, pool - pools);
    if (number != NO_INDEX)
        return &pieces[number];
    if (++piece_count == PIECES_MAX)
        message_fatal("the program's pools have too many blocks");
    engine_map_set(&pieces_by_address, address, pool - pools, piece_count);
    pieces[piece_count].older = pool->newest_piece;
    return &pieces[pool->newest_piece = piece_count];
}

/* A piece of a block from malloc is counted apart, and is lost or not along with that block. */
static void record(struct engine_thread *thread, struct piece *piece)
{
    struct live_block live = {piece->block.address, piece->block.size_bytes, 0,
                              process.ledger.header->stamp};
    unsigned level = block_level_for(live.size_bytes);
    uint64_t *entry = slots_contain(live.address)
                          ? NULL
                          : block_table_entry(&process.blocks, level, live.address);
    piece->is_in_table = entry && !*entry;
    if (!piece->is_in_table)
        process.ledger.header->check.has_pool_blocks = true;
    live.site = piece->block.site =
        site_here(thread, piece->is_in_table ? ALLOCATOR_MALLOC : ALLOCATOR_POOL);
    if (live.site && piece->is_in_table)
        block_entry_store(entry, level, &live);
    if (live.site)
        count(thread, piece, LEDGER_ALLOCATED);
}

void check_pools_allocate(struct engine_thread *thread, uint64_t name, struct range bytes,
                          uint64_t red_zone_bytes)
{
    struct pool *pool = open_pool(name);
    struct piece *piece = open_piece(pool, bytes.start);
    if (piece->is_live)
        end_piece(thread, piece, true);
    piece->block = (struct freed_block){.address = bytes.start, .size_bytes = range_size(bytes)};
    piece->is_live = true;
    if (heap_enter(heap_thread(thread)))
        record(thread, piece);
    heap_leave(heap_thread(thread));
    red_zone_bytes = name ? pool->red_zone_bytes : red_zone_bytes;
    check_requests_mark(thread, (struct range){bytes.start - red_zone_bytes, bytes.start}, true);
    check_requests_mark(thread, range_at(bytes.end, red_zone_bytes), true);
    check_requests_mark(thread, bytes, false);
}

bool check_pools_free(struct engine_thread *thread, uint64_t name, uint64_t address, bool forbids)
{
    struct pool *pool = open_pool(name);
    uint32_t number = map_find(&pieces_by_address, address, pool - pools);
    if (number == NO_INDEX || !pieces[number].is_live)
        return false;
    end_piece(thread, &pieces[number], !forbids);
    return true;
}

void check_pools_each(void (*visit)(void *, const struct freed_block *), void *context)
{
    for (int live = 1; live >= 0; live--)
        for (uint32_t i = piece_count; i; i--)
            if (pieces[i].is_live == live)
                visit(context, &pieces[i].block);
}
