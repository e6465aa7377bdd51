#include "heaps/earlier.h"

#include "heaps/untracked.h"

static void move_tracked(const struct heap *heap, uint32_t object, struct heap_graph *joined)
{
    const struct heap_graph *graph = heap->graph;
    u64_vector_push(&joined->addresses, graph->addresses.items[object]);
    u64_vector_push(&joined->sizes, graph->sizes.items[object]);
    u32_vector_push(&joined->sites, graph->sites.items[object]);
    if (heap->detailed)
        u32_vector_push(&joined->stamps, graph->stamps.items[object]);
}

static void merge(struct heap *heap, const struct heap_graph *chunks)
{
    struct heap_graph joined = {0};
    uint32_t next = 0, count = heap_graph_count(heap->graph);
    uint64_t tracked_end = 0;
    for (uint32_t i = 0; i < heap_graph_count(chunks); i++) {
        struct range chunk = range_at(chunks->addresses.items[i], chunks->sizes.items[i]);
        for (; next < count && heap->graph->addresses.items[next] < chunk.end; next++) {
            struct range block = heap_block_range(heap, next);
            tracked_end = max_u64(block.end, block.start + 1);
            move_tracked(heap, next, &joined);
        }
        if (tracked_end > chunk.start)
            continue;
        u64_vector_push(&joined.addresses, chunk.start);
        u64_vector_push(&joined.sizes, range_size(chunk));
        u32_vector_push(&joined.sites, LEDGER_EARLIER_SITE);
        if (heap->detailed)
            u32_vector_push(&joined.stamps, 0);
    }
    for (; next < count; next++)
        move_tracked(heap, next, &joined);
    heap_graph_deinit(heap->graph);
    *heap->graph = joined;
}

/* A block that is missing would make all that it points to look lost. */
struct error *earlier_blocks_join(struct heap *heap)
{
    SCOPED(target_module_vector_deinit) struct target_module_vector modules = {0};
    target_list_module_images(heap->target, &modules);
    SCOPED(heap_graph_deinit) struct heap_graph chunks = {0};
    SCOPED(heap_deinit) struct heap walked = {heap->target, .graph = &chunks};
    root_thread_vector_push_all(&walked.threads, &heap->threads);
    struct untracked_findings findings = untracked_heap_read(&walked, &modules);
    if (findings.damage_count || findings.broken_free_block || findings.missing_bytes ||
        (findings.has_main_arena && findings.seen_bytes + PAGE_BYTES < findings.owned_bytes))
        return error_new("the blocks from before dowse attached could not all be found: malloc's "
                         "heap is damaged, or a thread was changing it");
    range_vector_push_all(&heap->not_roots, &walked.not_roots);
    heap->has_usable_sizes = true;
    merge(heap, &chunks);
    return NULL;
}
