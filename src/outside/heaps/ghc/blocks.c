#include "heaps/ghc/blocks.h"

#include "base/ranges.h"

#define LARGEST_HEAP_BYTES (UINT64_C(1) << 40) /* what the runtime reserves */

enum {
    BLOCKS_IN_ALL = GHC_MEGABLOCK_BYTES / GHC_BLOCK_BYTES,
    USABLE_BLOCKS = BLOCKS_IN_ALL - GHC_FIRST_BLOCK,
    /* The heap's lowest megablocks may have gone back to the system. */
    MOST_PROBES = 4096,

    BLOCK_IS_PINNED = 4,
    BLOCK_IS_COMPACT = 512,
};

struct descriptor {
    uint64_t start, free, link, back, generation;
    uint16_t generation_number, destination, node, flags;
    uint32_t blocks, padding[3];
};

static bool has_descriptors(const struct target *target, uint64_t megablock)
{
    struct descriptor first[2];
    uint64_t start = megablock + GHC_FIRST_BLOCK * GHC_BLOCK_BYTES;
    return target_read(target, megablock + GHC_FIRST_BLOCK * sizeof *first, first, sizeof first) ==
               sizeof first &&
           first[0].start == start && first[1].start == start + GHC_BLOCK_BYTES;
}

static bool is_megablocks(const struct target_mapping *mapping)
{
    return mapping->writable && !mapping->shared && !mapping->path[0] &&
           (mapping->range.start | mapping->range.end) % GHC_MEGABLOCK_BYTES == 0;
}

/* To read a page that was never touched costs a fault, and the engine reserves hundreds. */
static bool is_heap(const struct target *target, struct range run)
{
    run.end = min_u64(run.end, run.start + (uint64_t)MOST_PROBES * GHC_MEGABLOCK_BYTES);
    SCOPED(range_vector_deinit) struct range_vector used = {0};
    target_used_ranges(target, run, &used);
    VECTOR_EACH (part, &used)
        for (uint64_t megablock = align_up(part->start, GHC_MEGABLOCK_BYTES); megablock < part->end;
             megablock += GHC_MEGABLOCK_BYTES)
            if (has_descriptors(target, megablock))
                return true;
    return false;
}

struct range ghc_find_heap(const struct target *target)
{
    return ghc_find_heap_beside(target, &(struct range_vector){0});
}

struct range ghc_find_heap_beside(const struct target *target, const struct range_vector *others)
{
    const struct target_mapping *mappings = target->mappings.items;
    for (size_t i = 0; i < target->mappings.count; i++) {
        const struct range *other = ranges_find(others, mappings[i].range.start);
        if (!is_megablocks(&mappings[i]) || (other && other->end >= mappings[i].range.end))
            continue;
        struct range run = mappings[i].range;
        while (i + 1 < target->mappings.count && is_megablocks(&mappings[i + 1]) &&
               mappings[i + 1].range.start == run.end)
            run.end = mappings[++i].range.end;
        run.end = run.start + min_u64(range_size(run), LARGEST_HEAP_BYTES);
        if (is_heap(target, run))
            return run;
    }
    return (struct range){0};
}

static bool is_free(const struct descriptor *head)
{
    return head->free == UINT64_MAX;
}

static void add_group(struct ghc_blocks *blocks, const struct target *target,
                      const struct descriptor *head)
{
    struct range range = range_at(head->start, (uint64_t)head->blocks * GHC_BLOCK_BYTES);
    if (!blocks->generations && !head->generation_number)
        blocks->generations = head->generation;
    if (head->flags & BLOCK_IS_COMPACT)
        compact_part_vector_push(
            &blocks->compact, (struct compact_part){range, target_word(target, range.start + 8)});
    /* A large pinned object has its group to itself, and does not come from a shared block. */
    if (head->flags & BLOCK_IS_PINNED && head->blocks == 1)
        range_vector_push(&blocks->pinned, range);
}

/* Returns how many megablocks this one accounts for. The length of a free group is not trusted:
 * it may be left over in memory that went back to the system. */
static uint64_t read_megablock(struct ghc_blocks *blocks, const struct target *target,
                               uint64_t megablock)
{
    struct descriptor all[BLOCKS_IN_ALL];
    if (target_read(target, megablock, all, sizeof all) != sizeof all)
        return 1;
    size_t first_gap = blocks->gaps.count;
    uint64_t count = 1;
    bool has_pinned = false;
    for (uint64_t block = GHC_FIRST_BLOCK; block < BLOCKS_IN_ALL; block += all[block].blocks) {
        const struct descriptor *head = &all[block];
        if (head->start != megablock + block * GHC_BLOCK_BYTES || !head->blocks)
            break;
        if (!is_free(head))
            add_group(blocks, target, head);
        else if (head->blocks >= USABLE_BLOCKS)
            range_vector_push(&blocks->unused,
                              (struct range){head->start, megablock + GHC_MEGABLOCK_BYTES});
        else
            range_vector_push(&blocks->gaps,
                              range_at(head->start, min_u64(head->blocks, BLOCKS_IN_ALL - block) *
                                                        GHC_BLOCK_BYTES));
        has_pinned |= !is_free(head) && head->flags & BLOCK_IS_PINNED;
        if (!is_free(head) && head->blocks > USABLE_BLOCKS)
            count =
                align_up((uint64_t)head->blocks + GHC_FIRST_BLOCK, BLOCKS_IN_ALL) / BLOCKS_IN_ALL;
    }
    if (!has_pinned)
        blocks->gaps.count = first_gap;
    return count;
}

void ghc_blocks_read(struct ghc_blocks *blocks, const struct target *target, struct range heap)
{
    *blocks = (struct ghc_blocks){0};
    while (heap.start < heap.end)
        heap.start += read_megablock(blocks, target, heap.start) * GHC_MEGABLOCK_BYTES;
}

void ghc_blocks_deinit(struct ghc_blocks *blocks)
{
    compact_part_vector_deinit(&blocks->compact);
    range_vector_deinit(&blocks->pinned);
    range_vector_deinit(&blocks->gaps);
    range_vector_deinit(&blocks->unused);
}

void ghc_list_unused(const struct target *target, struct range_vector *out)
{
    SCOPED(ghc_blocks_deinit) struct ghc_blocks blocks;
    ghc_blocks_read(&blocks, target, ghc_find_heap(target));
    VECTOR_EACH (range, &blocks.unused)
        target_used_ranges(target, *range, out);
}

uint64_t ghc_blocks_owner(const struct ghc_blocks *blocks, uint64_t address)
{
    const struct compact_part *part = VECTOR_FIND_RANGE(&blocks->compact, range, address);
    return part ? part->owner : address;
}
