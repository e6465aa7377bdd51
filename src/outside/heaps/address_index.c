#include "heaps/address_index.h"

#include "base/search.h"

static size_t region_count(const struct address_index *index)
{
    return (range_size(index->span) >> INDEX_REGION_SHIFT) + 1;
}

static uint64_t end_of(const struct heap_graph *graph, uint32_t object)
{
    return graph->addresses.items[object] + max_u64(graph->sizes.items[object], 1);
}

static void add_object(struct address_index *index, uint32_t object)
{
    uint64_t address = index->graph->addresses.items[object];
    struct index_region *first = (struct index_region *)address_index_region(index, address);
    const struct index_region *last = address_index_region(index, end_of(index->graph, object) - 1);
    for (struct index_region *region = first; region <= last; region++) {
        if (!region->objects.end)
            region->objects.start = object;
        region->objects.end = object + 1;
    }
    if (!first->cells) {
        const uint64_t region_bytes = 1U << INDEX_REGION_SHIFT;
        uint64_t bytes = min_u64(region_bytes, index->span.end - align_down(address, region_bytes));
        first->cells = NEW_ARRAY(struct index_cell, (bytes >> index->granule_shift) / 64 + 1);
    }
    struct index_cell *cell = address_index_cell(index, address);
    if (!cell->starts)
        cell->first = object;
    cell->starts |= UINT64_C(1) << ((address >> index->granule_shift) % 64);
}

void address_index_init(struct address_index *index, const struct heap_graph *graph)
{
    *index = (struct address_index){.graph = graph};
    uint32_t count = heap_graph_count(graph);
    if (!count)
        return;
    uint64_t low_bits = 16;
    for (uint32_t object = 0; object < count; object++)
        low_bits |= graph->addresses.items[object];
    index->granule_shift = __builtin_ctzll(low_bits);
    index->span = (struct range){align_down(graph->addresses.items[0], 1U << INDEX_REGION_SHIFT),
                                 end_of(graph, count - 1)};
    index->regions = memory_sparse_array(region_count(index), sizeof *index->regions);
    for (uint32_t object = 0; object < count; object++)
        add_object(index, object);
}

void address_index_deinit(struct address_index *index)
{
    const struct heap_graph *graph = index->graph;
    /* By way of the objects, so as not to touch every page of the regions. */
    for (uint32_t object = 0; index->regions && object < heap_graph_count(graph);) {
        const struct index_region *region =
            address_index_region(index, graph->addresses.items[object]);
        free(region->cells);
        object = region->objects.end;
    }
    free(TAKE(index->regions));
}

static uint32_t search(const struct heap_graph *graph, struct range objects, uint64_t address)
{
    return objects.start +
           LOWER_BOUND(i, range_size(objects), end_of(graph, objects.start + i) <= address);
}

uint32_t address_index_find_inside(const struct address_index *index, uint64_t address)
{
    const struct index_cell *cell = address_index_cell(index, address);
    struct range objects = address_index_region(index, address)->objects;
    if (cell && cell->starts) {
        uint64_t up_to_here = (UINT64_C(2) << ((address >> index->granule_shift) % 64)) - 1;
        objects.end = cell->first + __builtin_popcountll(cell->starts & up_to_here);
        objects.start = objects.end ? objects.end - 1 : 0;
    }
    uint32_t object = search(index->graph, objects, address);
    if (object == objects.end || address < index->graph->addresses.items[object])
        return NO_INDEX;
    return object | EDGE_INTERIOR;
}

uint32_t address_index_next(const struct address_index *index, uint64_t address)
{
    return search(index->graph, (struct range){0, heap_graph_count(index->graph)}, address);
}
