#include "recording/heap_graph.h"

uint32_t heap_graph_first_from(const struct heap_graph *graph, uint64_t address)
{
    return LOWER_BOUND(i, heap_graph_count(graph), graph->addresses.items[i] < address);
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
