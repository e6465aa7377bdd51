#include "recording/heap_graph.h"

uint32_t heap_graph_first_from(const struct heap_graph *graph, uint64_t address)
{
    return LOWER_BOUND(i, heap_graph_count(graph), graph->addresses.items[i] < address);
}

static bool is_absent_or_has(const struct u32_vector *vector, size_t count)
{
    return !vector->count || vector->count == count;
}

bool heap_graph_is_valid(const struct heap_graph *graph)
{
    uint32_t count = heap_graph_count(graph);
    const uint32_t *first_edges = graph->first_edges;
    if (graph->sizes.count != count || !is_absent_or_has(&graph->sites, count) ||
        !is_absent_or_has(&graph->stamps, count) ||
        !is_absent_or_has(&graph->edge_words, graph->edges.count) ||
        (first_edges && first_edges[count] > graph->edges.count))
        return false;
    for (uint32_t i = 0; i < count; i++)
        if ((i > 0 && graph->addresses.items[i - 1] > graph->addresses.items[i]) ||
            (first_edges && first_edges[i] > first_edges[i + 1]))
            return false;
    if (VECTOR_ANY(edge, &graph->edges, edge_object(*edge) >= count))
        return false;
    return !VECTOR_ANY(root, &graph->roots, edge_object(root->edge) >= count);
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
