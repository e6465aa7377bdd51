/* One owner for every object: the root at the start of its best path. Unlike holders, owners divide
 * what several roots share, so they add up to the heap and keep their names. */
#pragma once

#include "analysis/graph/dominators.h"
#include "analysis/graph/shortest_paths.h"

/** Zeroed, they have yet to be found. */
struct owners {
    struct path_order order;
    struct shortest_paths paths; /* to every object */
    /* Those of the order, and then two with RANK_LOST: for what only ignored pointers lead to, and
     * for what is lost. */
    struct holder_vector all;

    /* One owner has most objects, so these two are mostly untouched. See owners_of. */
    uint32_t commonest;
    uint64_t *is_uncommon;
    uint32_t *uncommon;

    uint64_t *shared; /* once found, a bit set: the objects that another root leads to as well */
};

/** Lists the owners. The snapshot has its pointers and labels. New names go into its @strings. */
void owners_init(struct owners *owners, const struct snapshot *snapshot, struct strings *strings);

/** Gives them their objects, and touches no strings. @behind_ignored is NULL, or the bit set of the
 *  live objects that lost a pointer to --ignore-edge. */
void owners_find(struct owners *owners, const uint64_t *behind_ignored);
void owners_deinit(struct owners *owners);

/** An index into `all`. */
static inline uint32_t owners_of(const struct owners *owners, uint32_t object)
{
    return bits_has(owners->is_uncommon, object) ? owners->uncommon[object] : owners->commonest;
}

static inline uint32_t owners_lost(const struct owners *owners)
{
    return owners->all.count - 1;
}

/** How many positions have a path from a root. They come first. */
static inline uint32_t owners_rooted_count(const struct owners *owners)
{
    return owners->paths.grade_ends[PATH_WEAK];
}

/** An edge from an object that a root owns to one with another owner. */
struct crossing {
    uint32_t source, edge;
};

DEFINE_VECTOR(crossing_vector, struct crossing)

/** In order of edge. */
void owners_list_crossings(const struct owners *owners, struct crossing_vector *out);

/** Fills in `shared`. As among holders, a root of a later rank takes nothing from an earlier. */
void owners_find_shared(struct owners *owners);

/** Whether the object would be unreachable without its owner. `shared` has been found. */
static inline bool owners_retains(const struct owners *owners, uint32_t object)
{
    return !bits_has(owners->shared, object);
}
