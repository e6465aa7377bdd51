#include "heaps/join.h"

#include <string.h>

/* A copy of @old_count items, with a gap of zeros for @count more at @place. */
static void *with_gap(const void *items, size_t old_count, size_t item_bytes, size_t place,
                      size_t count)
{
    char *all = memory_array(old_count + count + 1, item_bytes);
    if (items) {
        memcpy(all, items, place * item_bytes);
        memcpy(all + (place + count) * item_bytes, (const char *)items + place * item_bytes,
               (old_count - place) * item_bytes);
    }
    return all;
}

static void open_u32(struct u32_vector *vector, size_t old_count, size_t place, size_t count)
{
    uint32_t *items =
        with_gap(vector->count ? vector->items : NULL, old_count, sizeof *items, place, count);
    free(vector->items);
    *vector = (struct u32_vector){items, old_count + count, old_count + count};
}

static struct u64_vector opened_u64(const struct u64_vector *vector, size_t place, size_t count)
{
    size_t total = vector->count + count;
    return (struct u64_vector){with_gap(vector->items, vector->count, 8, place, count), total,
                               total};
}

static void open_optional_arrays(const struct join *join, size_t old_count)
{
    struct snapshot *snapshot = join->snapshot;
    struct heap_graph *graph = &snapshot->graph;
    if (graph->sites.count) {
        open_u32(&graph->sites, old_count, join->first, join->count);
        memset(graph->sites.items + join->first, 0xff, join->count * sizeof(uint32_t));
    }
    if (graph->stamps.count)
        open_u32(&graph->stamps, old_count, join->first, join->count);
    bool had_types = snapshot->object_types.count;
    open_u32(&snapshot->object_types, old_count, join->first, join->count);
    for (size_t block = 0; !had_types && block < old_count; block++)
        snapshot->object_types.items[join_renumber(join, block)] = NO_INDEX;
}

struct error *join_begin(struct join *join, struct snapshot *snapshot, uint64_t address,
                         uint64_t count)
{
    struct heap_graph *graph = &snapshot->graph;
    size_t old_count = heap_graph_count(graph);
    if (old_count + count >= EDGE_INTERIOR - 1)
        return error_new("the heap has more than 2,147,483,646 objects");
    *join = (struct join){.snapshot = snapshot, .count = count};
    join->blocks = (struct heap_graph){
        .addresses = graph->addresses, .sizes = graph->sizes, .first_edges = graph->first_edges};
    address_index_init(&join->index, &join->blocks);
    join->first = heap_graph_first_from(graph, address);

    graph->addresses = opened_u64(&join->blocks.addresses, join->first, count);
    graph->sizes = opened_u64(&join->blocks.sizes, join->first, count);
    graph->first_edges = NEW_ARRAY(uint32_t, old_count + count + 1);
    open_optional_arrays(join, old_count);
    VECTOR_EACH (edge, &graph->edges)
        *edge = join_renumber(join, *edge);
    VECTOR_EACH (root, &graph->roots)
        root->edge = join_renumber(join, root->edge);

    join->addresses = graph->addresses.items + join->first;
    join->sizes = graph->sizes.items + join->first;
    join->types = snapshot->object_types.items + join->first;
    join->edge_counts = graph->first_edges + join->first + 1;
    return NULL;
}

void join_add_root(struct join *join, struct heap_root root, struct root_name name)
{
    heap_root_vector_push(&join->snapshot->graph.roots, root);
    root_name_vector_push(&join->snapshot->root_names, name);
}

static void number_edges(const struct join *join)
{
    struct heap_graph *graph = &join->snapshot->graph;
    const uint32_t *old = join->blocks.first_edges;
    for (uint32_t block = 0; old && block < heap_graph_count(&join->blocks); block++)
        graph->first_edges[join_renumber(join, block) + 1] = old[block + 1] - old[block];
    for (uint32_t object = 0; object < heap_graph_count(graph); object++)
        graph->first_edges[object + 1] += graph->first_edges[object];
}

struct error *join_finish(struct join *join, struct u32_vector *parts, size_t part_count)
{
    struct snapshot *snapshot = join->snapshot;
    struct heap_graph *graph = &snapshot->graph;
    number_edges(join);
    size_t old_count = graph->edges.count, place = graph->first_edges[join->first], count = 0;
    for (size_t i = 0; i < part_count; i++)
        count += parts[i].count;
    open_u32(&graph->edges, old_count, place, count);
    if (graph->edge_words.count)
        open_u32(&graph->edge_words, old_count, place, count);
    if (snapshot->edge_labels.count)
        open_u32(&snapshot->edge_labels, old_count, place, count);
    for (size_t i = 0; i < part_count; i++) {
        if (parts[i].count)
            memcpy(graph->edges.items + place, parts[i].items, parts[i].count * sizeof(uint32_t));
        place += parts[i].count;
        u32_vector_deinit(&parts[i]);
    }
    address_index_deinit(&join->index);
    heap_graph_deinit(&join->blocks);
    return graph->edges.count > UINT32_MAX
               ? error_new("the heap has more than 4,294,967,295 pointers")
               : NULL;
}
