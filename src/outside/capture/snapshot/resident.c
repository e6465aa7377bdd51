#include "capture/snapshot/resident.h"

#include <string.h>

#include "base/ranges.h"
#include "heaps/ghc/blocks.h"
#include "heaps/roots.h"
#include "heaps/stacks/stacks.h"
#include "ledger/layout/heap_total.h"

enum {
    /* glibc maps larger blocks by themselves, unless the program has freed such blocks before. */
    LEAST_MAPPED_CHUNK_BYTES = 64 << 10,
    /* Blocks without sites are told apart by their usable sizes, in words, up to this. */
    SIZE_CLASSES = 1 << 17,
};

/* Each use in turn takes its share of the pages that are left. */
struct split {
    const struct target *target;
    const struct ledger_copy *ledger; /* NULL if the process is not tracked */
    const struct heap_graph *graph;
    struct tracked_places places;
    struct range_vector left;
    struct resident_findings *out;
    struct range_vector own, stacks; /* as far as they are known besides */
};

static uint64_t take(struct split *split, struct range_vector *use)
{
    ranges_normalise(use);
    uint64_t bytes = ranges_subtract(&split->left, use);
    range_vector_deinit(use);
    return bytes;
}

static bool is_file(const struct target *target, const struct target_mapping *mapping)
{
    (void)target;
    return mapping->path[0] == '/' && !starts_with(mapping->path, "/dev/zero");
}

static bool is_stack(const struct target *target, const struct target_mapping *mapping)
{
    return strcmp(mapping->path, "[stack]") == 0 || roots_has_guard(target, mapping);
}

static uint64_t take_mappings(struct split *split, bool (*is_of_use)(const struct target *,
                                                                     const struct target_mapping *))
{
    struct range_vector use = {0};
    VECTOR_EACH (mapping, &split->target->mappings)
        if (is_of_use(split->target, mapping))
            range_vector_push(&use, mapping->range);
    return take(split, &use);
}

static void measure_mapping_sites(struct split *split)
{
    size_t cursor = 0;
    VECTOR_EACH (mapping, &split->places.mappings)
        split->out->mapped_by_site[mapping->site] +=
            ranges_overlap(&split->left, mapping->range, &cursor);
}

static void name_trapping_site(struct resident *parts, const uint64_t *trapped, uint32_t count)
{
    for (uint32_t site = 0; site < count; site++) {
        parts->trapped_bytes += trapped[site];
        if (trapped[site] > trapped[parts->trapping_site])
            parts->trapping_site = site;
    }
}

/* @held is the allocator's resident memory. */
static void split_allocator(struct split *split, const struct range_vector *held)
{
    const struct ledger_header *header = split->ledger ? &split->ledger->header : NULL;
    bool is_sampled = header && header->sample_bytes;
    const struct heap_graph *graph = split->graph;
    struct resident *result = &split->out->split;
    uint64_t *parts = result->parts, held_bytes = ranges_size(held), previous_end = 0;
    uint32_t site_count = header ? split->ledger->counts[LEDGER_SITES] : SIZE_CLASSES;
    AUTO(free) uint64_t *trapped = memory_sparse_array(site_count, sizeof *trapped);
    bool is_glibc = !header || ledger_layout_is_glibcs(&header->layout);
    size_t cursor = 0;
    for (uint32_t i = 0; !is_sampled && i < heap_graph_count(graph); i++) {
        uint64_t start = graph->addresses.items[i], size = graph->sizes.items[i];
        uint64_t end = start + (is_glibc ? max_u64(align_up(size + 8, 16), 32) : size);
        if (start > previous_end)
            trapped[header                    ? graph->sites.items[i]
                    : size / 8 < SIZE_CLASSES ? size / 8
                                              : 0] +=
                ranges_overlap(held, (struct range){previous_end, start}, &cursor);
        parts[RESIDENT_LIVE] += ranges_overlap(held, range_at(start, size), &cursor);
        parts[RESIDENT_OVERHEAD] +=
            ranges_overlap(held, (struct range){start + size, end}, &cursor);
        previous_end = end;
    }
    if (is_sampled)
        parts[RESIDENT_LIVE] = heap_total_live_bytes(header);
    parts[RESIDENT_LIVE] = min_u64(parts[RESIDENT_LIVE], held_bytes);
    parts[RESIDENT_OVERHEAD] = min_u64(parts[RESIDENT_OVERHEAD], held_bytes - parts[RESIDENT_LIVE]);
    parts[RESIDENT_FREE] = held_bytes - parts[RESIDENT_LIVE] - parts[RESIDENT_OVERHEAD];
    name_trapping_site(result, trapped, site_count);
}

static void take_allocator(struct split *split)
{
    struct range_vector *use = &split->places.allocator;
    for (uint32_t i = 0; i < heap_graph_count(split->graph); i++) {
        uint64_t start = split->graph->addresses.items[i], size = split->graph->sizes.items[i];
        if (size >= LEAST_MAPPED_CHUNK_BYTES)
            range_vector_push(use, (struct range){align_down(start - 1, PAGE_BYTES),
                                                  align_up(start + size, PAGE_BYTES)});
    }
    SCOPED(range_vector_deinit) struct range_vector held = {0};
    range_vector_push_all(&held, &split->left);
    take(split, use);
    ranges_subtract(&held, &split->left);
    split_allocator(split, &held);
}

static void split_all(struct split *split)
{
    uint64_t *parts = split->out->split.parts;
    struct range_vector use = {0};
    parts[RESIDENT_DOWSE] = take(split, &split->places.dowse);
    measure_mapping_sites(split);
    parts[RESIDENT_FILES] = take_mappings(split, is_file);
    range_vector_push(&use, ghc_find_heap(split->target));
    parts[RESIDENT_GHC] = take(split, &use);
    take_allocator(split);
    VECTOR_EACH (mapping, &split->places.mappings)
        range_vector_push(&use, mapping->range);
    parts[RESIDENT_MAPPINGS] = take(split, &use) + take(split, &split->own);
    parts[RESIDENT_STACKS] = take(split, &split->stacks) + take_mappings(split, is_stack);
    parts[RESIDENT_OTHER] = ranges_size(&split->left);
    range_vector_deinit(&split->left);
}

void resident_read_pages(const struct target *target, const struct ledger_copy *ledger,
                         struct residency *out)
{
    if (ledger->header.attention & LEDGER_STOPPED || ledger->header.layout.own_heap.end)
        return;
    /* Blocks from before `attach` would pass for free memory, unless all can be found. */
    const struct ledger_layout *layout = &ledger->header.layout;
    if (layout->phase_address &&
        (ledger->header.sample_bytes || layout->allocator.start != layout->libc.start))
        return;
    const struct target_thread_vector *threads = &target->threads;
    error_destroy(residency_read(threads->count ? threads->items[0].tid : target->pid, out));
}

void resident_split(const struct heap *heap, const struct ledger_copy *ledger,
                    struct tracked_places *places, const struct residency *pages,
                    struct resident_findings *out)
{
    if (!pages->kernel_bytes)
        return;
    out->split.kernel_bytes = pages->kernel_bytes;
    out->mapped_by_site = memory_sparse_array(ledger->counts[LEDGER_SITES], sizeof(uint64_t));
    struct split split = {heap->target, ledger, heap->graph, *places, .out = out};
    range_vector_push_all(&split.left, &pages->pages);
    split_all(&split);
    *places = split.places;
}

struct resident resident_split_untracked(const struct heap *heap, const struct range_vector *own,
                                         const struct range_vector *dowse,
                                         const struct residency *pages)
{
    struct resident_findings findings = {.split.kernel_bytes = pages->kernel_bytes};
    struct split split = {heap->target, NULL, heap->graph, .out = &findings};
    range_vector_push_all(&split.left, &pages->pages);
    range_vector_push_all(&split.places.allocator, &heap->not_roots);
    range_vector_push_all(&split.own, own);
    range_vector_push_all(&split.places.dowse, dowse);
    range_vector_push_all(&split.stacks, &heap->stacks->ended);
    VECTOR_EACH (stack, &heap->stacks->threads)
        range_vector_push(&split.stacks, stack->range);
    split_all(&split);
    findings.split.trapping_size = findings.split.trapping_site * UINT64_C(8);
    findings.split.trapping_site = NO_INDEX;
    return findings.split;
}

/* The collector moves everything else together. A pinned block with nothing alive is only garbage.
 */
void resident_measure_closures(struct snapshot *snapshot, const struct target *target,
                               const struct residency *pages)
{
    const struct heap_graph *graph = &snapshot->graph;
    struct resident *resident = &snapshot->resident;
    struct range heap = ghc_find_heap(target);
    size_t cursor = 0;
    for (uint32_t i = heap_graph_first_from(graph, heap.start);
         i < heap_graph_count(graph) && graph->addresses.items[i] < heap.end; i++)
        resident->ghc_live_bytes += ranges_overlap(
            &pages->pages, range_at(graph->addresses.items[i], graph->sizes.items[i]), &cursor);

    SCOPED(ghc_blocks_deinit) struct ghc_blocks blocks;
    ghc_blocks_read(&blocks, target, heap);
    cursor = 0;
    VECTOR_EACH (block, &blocks.pinned) {
        uint64_t live = 0, bytes = ranges_overlap(&pages->pages, *block, &cursor);
        for (uint32_t i = heap_graph_first_from(graph, block->start);
             i < heap_graph_count(graph) && graph->addresses.items[i] < block->end; i++)
            live += graph->sizes.items[i];
        resident->ghc_trapped_bytes += live ? bytes - min_u64(live, bytes) : 0;
    }
    cursor = 0;
    VECTOR_EACH (gap, &blocks.gaps)
        resident->ghc_trapped_bytes += ranges_overlap(&pages->pages, *gap, &cursor);
}

void resident_find(struct target *target, const struct ledger_copy *ledger,
                   struct resident_findings *out)
{
    SCOPED(residency_deinit) struct residency pages = {0};
    resident_read_pages(target, ledger, &pages);
    if (!pages.kernel_bytes)
        return;
    SCOPED(heap_graph_deinit) struct heap_graph graph = {0};
    SCOPED(heap_deinit) struct heap heap = {.target = target, .graph = &graph};
    SCOPED(tracked_places_deinit) struct tracked_places places = {0};
    AUTO(error_destroy) struct error *error = tracked_heap_read(&heap, ledger, &places);
    if (!error)
        resident_split(&heap, ledger, &places, &pages, out);
}

void resident_import(struct recording *recording, const struct resident_findings *findings,
                     const struct ledger_copy *ledger, const uint32_t *sites)
{
    if (!findings->mapped_by_site)
        return;
    recording->resident = findings->split;
    if (findings->split.trapped_bytes)
        recording->resident.trapping_site = sites[findings->split.trapping_site];
    for (uint32_t i = 0; i < ledger->counts[LEDGER_SITES]; i++)
        if (ledger->sites[i].total_blocks && allocator_is_mapping(ledger->sites[i].allocator))
            u64_vector_push(&recording->mapping_resident_bytes, findings->mapped_by_site[i]);
}
