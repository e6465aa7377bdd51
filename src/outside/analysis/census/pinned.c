#include "analysis/census/pinned.h"

#include "base/bits.h"

struct pinned_use pinned_measure(const struct snapshot *snapshot)
{
    const struct heap_graph *graph = &snapshot->graph;
    struct pinned_use use = {.sparse.objects = bits_create(heap_graph_count(graph))};
    VECTOR_EACH (block, &snapshot->pinned_blocks) {
        if (block->end <= block->start)
            continue;
        uint32_t first = heap_graph_first_from(graph, block->start);
        uint32_t end = heap_graph_first_from(graph, block->end);
        struct amount live = {0}, taken = {range_size(*block), 1};
        for (uint32_t object = first; object < end; object++)
            amount_add(&live, (struct amount){graph->sizes.items[object], 1});
        size_t band = min_u64(live.bytes * PINNED_BANDS / taken.bytes, PINNED_BANDS - 1);
        amount_add(&use.bands[band].blocks, taken);
        amount_add(&use.bands[band].live, live);
        amount_add(&use.all.blocks, taken);
        amount_add(&use.all.live, live);
        for (uint32_t object = first; band == 0 && object < end; object++)
            bits_add(use.sparse.objects, object);
    }
    use.sparse.amount = use.bands[0].live;
    return use;
}
