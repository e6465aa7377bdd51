#include "heaps/pools.h"

#include "base/ranges.h"
#include "heaps/tracked.h"
#include "ledger/layout/block_layout.h"
#include "ledger/layout/piece_layout.h"

enum {
    PIECES_AT_ONCE = 4096
};

struct pool_block {
    uint64_t address, size_bytes;
    uint32_t site;
    uint32_t stamp : LEDGER_STAMP_BITS;
    uint32_t is_superblock : 1;
    /* What is left of the block of malloc's around it may still hold other blocks. Memcheck does
     * not look there, but it knows nothing of dowse.h, and it looks through all of a superblock. */
    uint32_t keeps_surroundings : 1;
};

DEFINE_VECTOR(pool_block_vector, struct pool_block)

static uint64_t end_of(uint64_t address, uint64_t size_bytes)
{
    return address + max_u64(size_bytes, 1);
}

static bool is_counted(const struct ledger_copy *ledger, uint32_t site)
{
    return site && site < ledger->counts[LEDGER_SITES] && ledger->sites[site].total_blocks;
}

static bool read_pieces(const struct heap *heap, const struct ledger_copy *ledger,
                        struct pool_block_vector *out)
{
    struct piece_table table;
    if (target_read(heap->target, ledger->header.layout.pieces_address, &table, sizeof table) !=
            sizeof table ||
        table.count > PIECES_MAX)
        return false;
    AUTO(free) struct pool_piece *some = memory_resize(NULL, PIECES_AT_ONCE, sizeof *some);
    for (uint64_t done = 0, count; (count = min_u64(table.count - done, PIECES_AT_ONCE));
         done += count) {
        if (target_read(heap->target, (uintptr_t)table.items + done * sizeof *some, some,
                        count * sizeof *some) != count * sizeof *some)
            return false;
        for (const struct pool_piece *piece = some; piece < some + count; piece++) {
            if (piece->address >> BLOCK_ADDRESS_BITS)
                return false;
            if (is_counted(ledger, piece->site))
                pool_block_vector_push(out, (struct pool_block){piece->address, piece->size_bytes,
                                                                piece->site, piece->stamp,
                                                                piece->is_superblock,
                                                                piece->is_superblock});
        }
    }
    return true;
}

static bool read_told_blocks(const struct heap *heap, const struct ledger_copy *ledger,
                             struct pool_block_vector *out)
{
    SCOPED(heap_graph_deinit) struct heap_graph told = {0};
    struct heap apart = {heap->target, &told, .detailed = heap->detailed};
    if (!tracked_read_table(&apart, ledger, ledger->header.layout.pool_leaves_address))
        return false;
    for (uint32_t i = 0; i < heap_graph_count(&told); i++)
        pool_block_vector_push(out, (struct pool_block){told.addresses.items[i],
                                                        told.sizes.items[i], told.sites.items[i],
                                                        heap->detailed ? told.stamps.items[i] : 0,
                                                        .keeps_surroundings = true});
    return true;
}

/* A block comes before those that lie in it. */
static int compare_blocks(const void *left, const void *right)
{
    const struct pool_block *a = left, *b = right;
    return compare_u64(a->address, b->address)
               ?: compare_u64(b->size_bytes, a->size_bytes)
               ?: compare_u64(b->is_superblock, a->is_superblock) ?: compare_u64(a->stamp, b->stamp);
}

/* A pool mostly hands out its memory in order. */
static void sort_blocks(struct pool_block_vector *blocks)
{
    size_t sorted = 1;
    while (sorted < blocks->count &&
           compare_blocks(&blocks->items[sorted - 1], &blocks->items[sorted]) <= 0)
        sorted++;
    if (sorted < blocks->count)
        VECTOR_SORT(blocks, compare_blocks);
}

/* A superblock stays, cut to what comes before its first piece, which is where its header is. */
static void keep_innermost(struct heap *heap, struct pool_block_vector *blocks)
{
    size_t kept = 0;
    VECTOR_EACH (block, blocks) {
        struct pool_block *outer = kept ? &blocks->items[kept - 1] : NULL;
        if (outer && block->address < end_of(outer->address, outer->size_bytes)) {
            uint64_t head_bytes = block->address - outer->address;
            block->keeps_surroundings |= outer->keeps_surroundings;
            if (outer->is_superblock && head_bytes) {
                range_vector_push(&heap->cut_objects, range_at(outer->address, outer->size_bytes));
                outer->size_bytes = head_bytes;
            } else {
                kept--;
            }
        }
        blocks->items[kept++] = *block;
    }
    blocks->count = kept;
}

static void add_object(const struct heap *heap, struct heap_graph *graph, struct live_block block)
{
    u64_vector_push(&graph->addresses, block.address);
    u64_vector_push(&graph->sizes, block.size_bytes);
    u32_vector_push(&graph->sites, block.site);
    if (heap->detailed)
        u32_vector_push(&graph->stamps, block.stamp);
}

static void add_pool_block(const struct heap *heap, struct heap_graph *graph,
                           const struct pool_block *block)
{
    add_object(heap, graph,
               (struct live_block){block->address, block->size_bytes, block->site, block->stamp});
}

static uint64_t count_spare_bytes(struct range outer, const struct pool_block *block,
                                  const struct pool_block *end)
{
    uint64_t spare = range_size(outer);
    for (; block < end && block->address < outer.end; block++)
        spare -= range_size(range_common(outer, range_at(block->address, block->size_bytes)));
    return spare;
}

static void merge(struct heap *heap, const struct pool_block_vector *blocks)
{
    struct heap_graph *old = heap->graph, joined = {0};
    size_t count = heap_graph_count(old) + blocks->count;
    u64_vector_reserve(&joined.addresses, count);
    u64_vector_reserve(&joined.sizes, count);
    u32_vector_reserve(&joined.sites, count);
    const struct pool_block *next = blocks->items, *end = next + blocks->count;
    for (uint32_t object = 0; object < heap_graph_count(old); object++) {
        struct range bytes = heap_block_range(heap, object);
        while (next < end && end_of(next->address, next->size_bytes) <= bytes.start)
            add_pool_block(heap, &joined, next++);
        if (next == end || next->address >= end_of(bytes.start, range_size(bytes))) {
            add_object(heap, &joined,
                       (struct live_block){bytes.start, range_size(bytes), old->sites.items[object],
                                           heap->detailed ? old->stamps.items[object] : 0});
            continue;
        }
        range_vector_push(&heap->not_roots, bytes);
        heap->spare_pool_bytes += count_spare_bytes(bytes, next, end);
        if (next->keeps_surroundings)
            range_vector_push(&heap->pool_memory, bytes);
    }
    while (next < end)
        add_pool_block(heap, &joined, next++);
    heap_graph_deinit(old);
    *old = joined;
}

struct error *pools_join_heap(struct heap *heap, const struct ledger_copy *ledger)
{
    const struct ledger_layout *layout = &ledger->header.layout;
    SCOPED(pool_block_vector_deinit) struct pool_block_vector blocks = {0};
    if ((layout->pieces_address && !read_pieces(heap, ledger, &blocks)) ||
        (layout->pool_leaves_address && !read_told_blocks(heap, ledger, &blocks)))
        return error_new("the program overwrote dowse's table of the blocks of its pools");
    if (!blocks.count)
        return NULL;
    sort_blocks(&blocks);
    keep_innermost(heap, &blocks);
    merge(heap, &blocks);
    return NULL;
}
