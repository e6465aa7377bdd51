/* How a second kind of heap, such as a language runtime's, joins a snapshot of the malloc heap.
 *
 * Its objects lie in one range of addresses that holds no malloc block, so they get consecutive
 * numbers. They may point to malloc blocks. It says itself what its roots are: no word that the
 * scanner found counts as a pointer to one of its objects. */
#pragma once

#include "heaps/address_index.h"
#include "recording/snapshot.h"

struct join {
    struct snapshot *snapshot;
    uint32_t first, count; /* of the new objects */

    /* The joining heap fills these for its objects, counting from 0, in order of address. */
    uint64_t *addresses, *sizes;
    uint32_t *types;
    uint32_t *edge_counts;

    /* Private: the malloc heap as it was. */
    struct heap_graph blocks;
    struct address_index index;
};

/** Makes room for @count objects from @address on. The snapshot's graph, types and root names must
 *  be complete. */
struct error *join_begin(struct join *join, struct snapshot *snapshot, uint64_t address,
                         uint64_t count);

static inline uint32_t join_renumber(const struct join *join, uint32_t edge)
{
    return edge + (edge_object(edge) >= join->first ? join->count : 0);
}

/** The edge that a word with the value @address makes to a malloc block, or NO_INDEX. Thread-safe.
 */
static inline uint32_t join_find_block(const struct join *join, uint64_t address)
{
    uint32_t edge = address_index_find(&join->index, address);
    return edge == NO_INDEX ? edge : join_renumber(join, edge);
}

/** @root's edge is in the final numbering. */
void join_add_root(struct join *join, struct heap_root root, struct root_name name);

/** @parts, one after the other, are the edges of the new objects. Releases them. */
struct error *join_finish(struct join *join, struct u32_vector *parts, size_t part_count);
