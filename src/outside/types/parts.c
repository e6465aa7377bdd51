#include "types/parts.h"

#include <string.h>

#include "base/bits.h"

static void forget_view(struct walk *walk, uint32_t object)
{
    struct edge_source source = walk_source(walk, object);
    memset(source.labels, 0, source.count * sizeof *source.labels);
    walk->object_views[object] = 0;
    bits_remove(walk->waiting, object);
}

/* The edges of neighbours follow each other, so none has to move. */
static void take_in(struct walk *walk, uint32_t object, uint32_t end)
{
    struct heap_graph *graph = walk->graph;
    for (uint32_t part = object; part < end; part++)
        forget_view(walk, part);
    for (uint32_t part = object + 1; part < end; part++) {
        uint32_t shift = (graph->addresses.items[part] - graph->addresses.items[object]) / 8;
        for (uint32_t edge = graph->first_edges[part]; edge < graph->first_edges[part + 1]; edge++)
            if (graph->edge_words.items[edge] != EDGE_WITHOUT_WORD)
                graph->edge_words.items[edge] += shift;
        graph->sizes.items[object] += graph->sizes.items[part];
        graph->sizes.items[part] = 0;
        graph->first_edges[part] = graph->first_edges[end];
    }
}

/* The value may reach beyond the run, into pages that were never written. */
bool parts_make_room(struct walk *walk, const struct pointer *pointer)
{
    const struct heap_graph *graph = walk->graph;
    uint32_t object = edge_object(*pointer->edge), count = heap_graph_count(graph);
    uint64_t start = graph->addresses.items[object];
    const struct range *run = ranges_find(walk->mappings, start);
    if (!run || pointer->offset || !walk_size(walk, object))
        return false;
    uint64_t limit = start + min_u64(pointer->type->bytes, run->end - start);
    if (start + walk_size(walk, object) >= limit)
        return true;
    uint32_t end = heap_graph_first_from(graph, limit);
    while (end < count && graph->addresses.items[end] < run->end && !walk_size(walk, end))
        end++;
    /* The edges of an object that is being visited must stay as they are. */
    if (pointer->source >= object && pointer->source < end)
        return false;
    take_in(walk, object, end);
    return true;
}
