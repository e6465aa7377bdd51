/* From any word to the object that it points into. A pointer to an object's start costs one cache
 * miss: a bit marks each start, and counting bits gives the object's number. Thread-safe. */
#pragma once

#include "recording/heap_graph.h"

enum {
    INDEX_REGION_SHIFT = 26
};

struct index_cell {
    uint64_t starts; /* a bit for each of 64 granules */
    uint32_t first;  /* the object at the lowest of them */
};

struct index_region {
    struct index_cell *cells; /* NULL if no object starts here */
    struct range objects;     /* those that overlap the region */
};

struct address_index {
    const struct heap_graph *graph;
    struct range span; /* starts at a region's boundary */
    unsigned granule_shift;
    struct index_region *regions;
};

/** The graph's objects must not change afterwards. */
void address_index_init(struct address_index *index, const struct heap_graph *graph);
void address_index_deinit(struct address_index *index);

/** @address is within the span. */
static inline const struct index_region *address_index_region(const struct address_index *index,
                                                              uint64_t address)
{
    return &index->regions[(address - index->span.start) >> INDEX_REGION_SHIFT];
}

/** The cell of an address within the span, or NULL. */
static inline struct index_cell *address_index_cell(const struct address_index *index,
                                                    uint64_t address)
{
    struct index_cell *cells = address_index_region(index, address)->cells;
    uint64_t granule = (address & ((1U << INDEX_REGION_SHIFT) - 1)) >> index->granule_shift;
    return cells ? &cells[granule / 64] : NULL;
}

uint32_t address_index_find_inside(const struct address_index *index, uint64_t address);

/** The edge that a word with the value @address makes, or NO_INDEX. */
static inline uint32_t address_index_find(const struct address_index *index, uint64_t address)
{
    if (!range_contains(index->span, address))
        return NO_INDEX;
    const struct index_cell *cell = address_index_cell(index, address);
    uint64_t bit = UINT64_C(1) << ((address >> index->granule_shift) % 64);
    if (likely(cell && (cell->starts & bit) && !(address & ((1U << index->granule_shift) - 1))))
        return cell->first + __builtin_popcountll(cell->starts & (bit - 1));
    return address_index_find_inside(index, address);
}

/** The first object that ends after @address, or the count of objects. */
uint32_t address_index_next(const struct address_index *index, uint64_t address);
