#include "recording/heap_graph.h"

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
