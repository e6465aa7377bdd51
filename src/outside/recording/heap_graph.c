#include "recording/heap_graph.h"

uint32_t heap_graph_first_from(const struct heap_graph *graph, uint64_t address)
{
    uint32_t low = 0;
    for (uint32_t high = heap_graph_count(graph); low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (graph->addresses.items[middle] < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void heap_graph_deinit(struct heap_graph *graph)
{
    u64_vector_deinit(&graph->addresses);
    u64_vector_deinit(&graph->sizes);
    u32_vector_deinit(&graph->sites);
    u32_vector_deinit(&graph->stamps);
    free(TAKE(graph->first_edges));
    u32_vector_deinit(&graph->edges);
    u32_vector_deinit(&graph->edge_words);
    u32_vector_deinit(&graph->owned_inside);
    heap_root_vector_deinit(&graph->roots);
}
