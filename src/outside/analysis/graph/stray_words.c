/* A *habit* is an owner's way to come to blocks of one size by one word of the object before. */
#include "analysis/graph/stray_words.h"

enum {
    LAST_MEMBER_WORD = 255 /* later words are the elements of arrays, and too many to count */
};

struct habits {
    const struct heap_graph *graph;
    struct map places;
    struct u32_vector counts;
};

static void habits_deinit(struct habits *habits)
{
    map_deinit(&habits->places);
    u32_vector_deinit(&habits->counts);
}

/* How many of the owner's objects it has by the habit of @edge. Valid until the next call. */
static uint32_t *habit_count(struct habits *habits, uint32_t owner, uint32_t edge)
{
    const struct heap_graph *graph = habits->graph;
    uint64_t size = graph->sizes.items[edge_object(graph->edges.items[edge])];
    return u32_vector_intern(&habits->counts, &habits->places,
                             size << 32 | graph->edge_words.items[edge], owner, 0);
}

static bool is_last_word(const struct snapshot *snapshot, uint32_t source, uint32_t edge)
{
    const struct heap_graph *graph = &snapshot->graph;
    return !snapshot_label(snapshot, edge) &&
           (graph->edge_words.items[edge] + UINT64_C(1)) * 8 == graph->sizes.items[source] &&
           snapshot_is_block(snapshot, source);
}

/* The objects to which a global has a path that is no weaker than an untyped word. */
static uint64_t *find_lasting(const struct owners *owners)
{
    const struct object_tree *tree = &owners->paths.tree;
    uint64_t *lasting = bits_create(tree->count);
    for (uint32_t node = 0; node < owners->paths.grade_ends[PATH_CONSERVATIVE]; node++) {
        uint32_t parent = tree->parents[node];
        if (parent & TREE_TOP ? !owners->order.root_depths[tree->edges[node]]
                              : bits_has(lasting, tree->objects[parent]))
            bits_add(lasting, tree->objects[node]);
    }
    return lasting;
}

void stray_words_reserve(const struct owners *owners, const struct crossing_vector *crossings,
                         uint32_t **reserved)
{
    const struct snapshot *snapshot = owners->order.snapshot;
    const struct heap_graph *graph = &snapshot->graph;
    const struct object_tree *tree = &owners->paths.tree;
    if (!snapshot->usable_sizes || !graph->edge_words.count || !crossings->count)
        return;
    AUTO(free) uint64_t *is_contested = bits_create(tree->count);
    VECTOR_EACH (crossing, crossings)
        bits_add(is_contested, edge_object(graph->edges.items[crossing->edge]));
    SCOPED(map_deinit) struct map suspects = {0}; /* from an object to the edge that it hangs by */
    const uint32_t *ends = owners->paths.grade_ends;
    for (uint32_t node = ends[PATH_TYPED]; node < ends[PATH_CONSERVATIVE]; node++)
        if (bits_has(is_contested, tree->objects[node]) && !(tree->parents[node] & TREE_TOP) &&
            is_last_word(snapshot, tree->objects[tree->parents[node]], tree->edges[node]))
            map_intern(&suspects, tree->objects[node], 0, tree->edges[node]);
    if (!suspects.count)
        return;

    SCOPED(habits_deinit) struct habits habits = {.graph = graph};
    AUTO(free) uint64_t *lasting = find_lasting(owners);
    for (uint32_t node = ends[PATH_TYPED]; node < ends[PATH_CONSERVATIVE]; node++)
        if (!(tree->parents[node] & TREE_TOP) &&
            graph->edge_words.items[tree->edges[node]] <= LAST_MEMBER_WORD)
            ++*habit_count(&habits, owners->paths.owners[node], tree->edges[node]);
    VECTOR_EACH (crossing, crossings) {
        uint32_t object = edge_object(graph->edges.items[crossing->edge]);
        uint32_t edge = map_find(&suspects, object, 0), rival = owners_of(owners, crossing->source);
        if (edge == NO_INDEX || !bits_has(lasting, crossing->source) ||
            path_order_edge_grade(&owners->order, crossing->source, crossing->edge) >
                PATH_CONSERVATIVE ||
            is_last_word(snapshot, crossing->source, crossing->edge) ||
            *habit_count(&habits, owners_of(owners, object), edge) > 1 ||
            !*habit_count(&habits, rival, crossing->edge))
            continue;
        *reserved = *reserved ?: NEW_ARRAY(uint32_t, tree->count);
        uint32_t known = (*reserved)[object];
        (*reserved)[object] = known ? min_u64(known, rival + 1) : rival + 1;
    }
}
