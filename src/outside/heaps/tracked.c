#include "heaps/tracked.h"

#include <string.h>

#include "base/ranges.h"
#include "heaps/earlier.h"
#include "heaps/glibc/glibc_arena.h"
#include "ledger/layout/block_layout.h"
#include "ledger/layout/counters.h"
#include "target/thread_locals.h"

enum {
    /* The addresses that one page of the large level covers. The levels are merged by slices. */
    SLICE_SHIFT = 19,
    SLICE_BLOCKS = 1 << (SLICE_SHIFT - 3),
    /* No list of the tracker's is longer: there would be no address space for it. */
    LONGEST_LIST = 1 << (BLOCK_ADDRESS_BITS - BLOCK_LEAF_SHIFT),
};

struct list_item {
    uint64_t address;
    uint64_t value; /* the base address of a leaf, or the length of an area */
};

DEFINE_VECTOR(item_vector, struct list_item)

struct table_reader {
    struct heap *heap;
    const struct ledger_copy *ledger;
    bool is_damaged;
    struct block_leaf leaf;
    uint64_t words[SLICE_BLOCKS];
    /* Each ends with a block at the highest address. */
    struct live_block *levels[BLOCK_LEVEL_COUNT];
    struct live_block room[SLICE_BLOCKS * 4 / 3 + BLOCK_LEVEL_COUNT];
};

static size_t read_level(struct table_reader *reader, const struct list_item *place, unsigned level,
                         uint64_t slice_address)
{
    uint64_t first = block_word_index(level, slice_address) / BLOCK_PAGE_WORDS;
    uint64_t end =
        first + (block_level_words(level) >> (BLOCK_LEAF_SHIFT - SLICE_SHIFT)) / BLOCK_PAGE_WORDS;
    const uint8_t *touched = memchr(reader->leaf.touched + first, 1, end - first);
    size_t count = 0;
    for (uint64_t page = touched ? (uint64_t)(touched - reader->leaf.touched) : end; page < end;
         page++) {
        uint64_t run_end = page;
        while (run_end < end && reader->leaf.touched[run_end])
            run_end++;
        size_t bytes = (run_end - page) * PAGE_BYTES;
        if (bytes && target_read(reader->heap->target, place->address + page * PAGE_BYTES,
                                 reader->words, bytes) != bytes) {
            reader->is_damaged = true;
            break;
        }
        for (const uint64_t *words = reader->words; page < run_end; page++) {
            if (words[0] || memcmp(words, words + 1, PAGE_BYTES - sizeof *words) != 0)
                count +=
                    block_page_unpack(place->value, page, words, reader->levels[level] + count);
            words += BLOCK_PAGE_WORDS;
        }
    }
    reader->levels[level][count].address = UINT64_MAX;
    return count;
}

/* Two blocks overlap only if the older one was freed unseen. */
static bool make_way(struct heap_graph *graph, const struct live_block *block, uint32_t *last_stamp)
{
    size_t last = graph->addresses.count - 1;
    if (likely(!graph->addresses.count ||
               graph->addresses.items[last] + max_u64(graph->sizes.items[last], 1) <=
                   block->address))
        return true;
    if (*last_stamp > block->stamp)
        return false;
    graph->addresses.count = graph->sizes.count = graph->sites.count = last;
    graph->stamps.count = min_u64(graph->stamps.count, last);
    return true;
}

static inline void add_block(struct table_reader *reader, const struct live_block *block,
                             uint32_t *last_stamp)
{
    struct heap_graph *graph = reader->heap->graph;
    if (unlikely(block->site >= reader->ledger->counts[LEDGER_SITES] ||
                 block->size_bytes >> BLOCK_ADDRESS_BITS)) {
        reader->is_damaged = true;
        return;
    }
    /* A thread that died in the tracker may have entered a block and not counted it. */
    if (!reader->ledger->sites[block->site].total_blocks || !make_way(graph, block, last_stamp))
        return;
    u64_vector_push(&graph->addresses, block->address);
    u64_vector_push(&graph->sizes, block->size_bytes);
    u32_vector_push(&graph->sites, block->site);
    if (reader->heap->detailed)
        u32_vector_push(&graph->stamps, block->stamp);
    *last_stamp = block->stamp;
}

static void read_slice(struct table_reader *reader, const struct list_item *place,
                       uint64_t slice_address, uint32_t *last_stamp)
{
    const struct live_block *heads[BLOCK_LEVEL_COUNT];
    unsigned head_count = 0;
    size_t count = 0;
    for (unsigned level = 0; level < BLOCK_LEVEL_COUNT; level++) {
        size_t found = read_level(reader, place, level, slice_address);
        count += found;
        if (found)
            heads[head_count++] = reader->levels[level];
    }
    for (; head_count && count; count--) {
        unsigned lowest = 0;
        for (unsigned i = 1; i < head_count; i++)
            lowest = heads[i]->address < heads[lowest]->address ? i : lowest;
        add_block(reader, heads[lowest]++, last_stamp);
    }
}

DEFINE_ORDER(compare_bases, struct list_item, value)

/* Both of the tracker's lists start each item with the link, and then one word of interest. */
static bool read_list(const struct target *target, uint64_t head_address, struct item_vector *out)
{
    uint64_t words[2];
    if (target_read(target, head_address, words, 8) != 8)
        return false;
    for (uint64_t item = words[0]; item; item = words[0]) {
        if (out->count == LONGEST_LIST || target_read(target, item, words, 16) != 16)
            return false;
        item_vector_push(out, (struct list_item){item, words[1]});
    }
    return true;
}

static void reserve_objects(struct heap *heap, const struct ledger_copy *ledger)
{
    uint64_t count = 0, mapped_bytes = 0;
    for (uint32_t i = 0; i < ledger->counts[LEDGER_SITES]; i++)
        count += ledger->sites[i].total_blocks ? ledger_site_live_blocks(&ledger->sites[i]) : 0;
    VECTOR_EACH (mapping, &heap->target->mappings)
        mapped_bytes += mapping->writable ? range_size(mapping->range) : 0;
    count = min_u64(count, mapped_bytes / 16);
    u64_vector_reserve(&heap->graph->addresses, count);
    u64_vector_reserve(&heap->graph->sizes, count);
    u32_vector_reserve(&heap->graph->sites, count);
    u32_vector_reserve(&heap->graph->stamps, heap->detailed ? count : 0);
}

/* Its arrays are not zeroed, which would take longer than all the rest for a small process. */
static struct table_reader *reader_create(struct heap *heap, const struct ledger_copy *ledger)
{
    struct table_reader *reader = memory_resize(NULL, 1, sizeof *reader);
    reader->heap = heap;
    reader->ledger = ledger;
    reader->is_damaged = false;
    struct live_block *next = reader->room;
    for (unsigned level = 0; level < BLOCK_LEVEL_COUNT; level++) {
        reader->levels[level] = next;
        next += (1U << (SLICE_SHIFT - block_granule_shift(level))) + 1;
    }
    return reader;
}

static void announce_read(const struct heap *heap, uint64_t address)
{
    if (heap->table_read_to)
        *heap->table_read_to = address;
}

bool tracked_read_table(struct heap *heap, const struct ledger_copy *ledger,
                        uint64_t leaves_address)
{
    SCOPED(item_vector_deinit) struct item_vector leaves = {0};
    if (!read_list(heap->target, leaves_address, &leaves))
        return false;
    VECTOR_SORT(&leaves, compare_bases);
    reserve_objects(heap, ledger);
    AUTO(free) struct table_reader *reader = reader_create(heap, ledger);
    uint32_t last_stamp = 0;
    VECTOR_EACH (place, &leaves) {
        announce_read(heap, place->value);
        if (place->value % (1U << BLOCK_LEAF_SHIFT) != 0 || place->value >> BLOCK_ADDRESS_BITS ||
            target_read(heap->target, place->address, &reader->leaf, sizeof reader->leaf) !=
                sizeof reader->leaf)
            return false;
        for (uint64_t offset = 0; offset < 1U << BLOCK_LEAF_SHIFT; offset += 1U << SLICE_SHIFT)
            read_slice(reader, place, place->value + offset, &last_stamp);
    }
    announce_read(heap, UINT64_MAX);
    return !reader->is_damaged;
}

/* All that is known of another allocator's memory is that the live blocks are in it. */
static void add_mappings_with_blocks(const struct heap *heap, struct range_vector *out)
{
    const struct u64_vector *addresses = &heap->graph->addresses;
    size_t object = 0;
    VECTOR_EACH (mapping, &heap->target->mappings) {
        while (object < addresses->count && addresses->items[object] < mapping->range.start)
            object++;
        if (object < addresses->count && addresses->items[object] < mapping->range.end &&
            mapping->path[0] != '/')
            range_vector_push(out, mapping->range);
    }
}

static bool read_direct_mappings(const struct target *target, const struct ledger_copy *ledger,
                                 struct tracked_places *places)
{
    struct direct_mapping_table table = {0};
    target_read(target, ledger->header.layout.mappings_address, &table, sizeof table);
    uint64_t previous_end = 0;
    for (uint64_t i = table.count; i-- > 0;) {
        struct direct_mapping mapping;
        if (target_read(target, (uintptr_t)table.items + i * sizeof mapping, &mapping,
                        sizeof mapping) != sizeof mapping ||
            mapping.site >= ledger->counts[LEDGER_SITES] || !mapping.range.end)
            return false;
        if (mapping.range.start < previous_end || mapping.range.start >= mapping.range.end)
            continue; /* a thread was moving the items */
        previous_end = mapping.range.end;
        if (mapping.site)
            direct_mapping_vector_push(&places->mappings, mapping);
        else
            range_vector_push(&places->allocator, mapping.range);
    }
    return true;
}

bool tracked_is_ledger(const struct target_mapping *mapping)
{
    return mapping->shared && strstr(mapping->path, "/" LEDGER_FOLDER_PREFIX);
}

bool tracked_find_own_memory(const struct target *target, const struct ledger_layout *layout,
                             struct range_vector *out)
{
    SCOPED(item_vector_deinit) struct item_vector areas = {0};
    if (!read_list(target, layout->areas_address, &areas))
        return false;
    VECTOR_EACH (area, &areas)
        range_vector_push(out, range_at(area->address, area->value));
    range_vector_push(out, layout->tracker);
    range_vector_push(out, layout->own_table);
    VECTOR_EACH (mapping, &target->mappings)
        if (tracked_is_ledger(mapping))
            range_vector_push(out, mapping->range);
    ranges_normalise(out);
    return true;
}

/* The kernel joins neighbours, so a mapping of the allocator's may hold the program's too. */
static void find_allocator_memory(const struct heap *heap, const struct ledger_layout *layout,
                                  struct tracked_places *places)
{
    if (layout->own_heap.end)
        range_vector_push(&places->allocator, layout->own_heap);
    else
        glibc_find_malloc_memory(heap->target, layout->libc, layout->break_start,
                                 &places->allocator);
    if (!layout->own_heap.end && layout->allocator.start != layout->libc.start)
        add_mappings_with_blocks(heap, &places->allocator);
    ranges_normalise(&places->allocator);
    SCOPED(range_vector_deinit) struct range_vector direct = {0};
    VECTOR_EACH (mapping, &places->mappings)
        ranges_append(&direct, mapping->range);
    ranges_subtract(&places->allocator, &direct);
    /* The program may also have taken addresses that the shadow had yet to grow into. */
    if (layout->own_table.end)
        ranges_subtract(&places->dowse, &direct);
}

/* The engine's own loader remembers where the break began, and the program's allocator may have put
 * a block just there. */
static void exclude_engine_modules(struct heap *heap, const struct ledger_layout *layout)
{
    SCOPED(target_module_vector_deinit) struct target_module_vector modules = {0};
    target_list_module_images(heap->target, &modules);
    target_list_engine_modules(heap->target, &modules, layout->tracker.start, &heap->not_roots);
}

struct error *tracked_heap_read(struct heap *heap, const struct ledger_copy *ledger,
                                struct tracked_places *places)
{
    const struct ledger_layout *layout = &ledger->header.layout;
    if (!tracked_read_table(heap, ledger, layout->leaves_address) ||
        !tracked_find_own_memory(heap->target, layout, &places->dowse) ||
        !read_direct_mappings(heap->target, ledger, places))
        return error_new("the program overwrote dowse's table of live blocks");
    find_allocator_memory(heap, layout, places);
    range_vector_push_all(&heap->not_roots, &places->dowse);
    if (layout->engine_stack_bytes && !layout->own_heap.end)
        exclude_engine_modules(heap, layout);
    /* Under `attach`, blocks that nobody knows may lie there too. Only a walk tells what is free.
     */
    if (!layout->phase_address)
        range_vector_push_all(&heap->not_roots, &places->allocator);
    VECTOR_EACH (mapping, &places->mappings)
        range_vector_push(&heap->own_mappings, mapping->range);
    heap->shadow_offset = layout->grains_address ? 0 : layout->shadow_offset;
    heap->scans_slack = ledger_layout_is_glibcs(layout) && layout->asked_usable_size;
    return earlier_blocks_exist(&ledger->header) ? earlier_blocks_join(heap) : NULL;
}

void tracked_places_deinit(struct tracked_places *places)
{
    range_vector_deinit(&places->dowse);
    range_vector_deinit(&places->allocator);
    direct_mapping_vector_deinit(&places->mappings);
}
