/* A *link* is an edge between two like objects, and an *entrance* is an object that its owner's
 * path does not come to by a link. */
#include "analysis/graph/split_structures.h"

#include <string.h>

enum {
    /* Fewer objects are no list, and go to whichever root is nearest. */
    LEAST_MEMBERS = 8,
    /* An owner with so many entrances is an index, such as a hash table, and no cursor. */
    LEAST_INDEX_ENTRANCES = 4,
    LIST_WORDS = 2,
    /* Smaller blocks without a type or a site have the same size too often by chance. */
    LEAST_TELLING_BYTES = 128,
    /* A word further into such a block is no member of a node, but lies in a part of an arena. */
    LAST_LINK_WORD = 255
};

struct entrance {
    uint32_t position;
    uint32_t link_count, first_step; /* of the links that lead to it */
    bool has_other_steps;
};

DEFINE_VECTOR(entrance_vector, struct entrance)

struct reunion {
    const struct owners *owners;
    const struct snapshot *snapshot;
    uint32_t *positions;                       /* by object */
    uint32_t *depths;                          /* by owner: the least of its roots' */
    uint64_t *climbed, *is_entrance, *visited; /* by object */
    struct entrance_vector entrances;
    struct map entrance_by_object;
    struct u32_vector members;
    struct map member_words; /* the set of those that hold their links */
    uint32_t *reserved;
};

static bool are_alike(const struct snapshot *snapshot, uint32_t a, uint32_t b)
{
    uint32_t type = object_item(&snapshot->object_types, a), site = snapshot_site(snapshot, a);
    if (type != object_item(&snapshot->object_types, b) || snapshot_is_closure(snapshot, a))
        return false;
    uint64_t size = snapshot->graph.sizes.items[a];
    return type != NO_INDEX || (size == snapshot->graph.sizes.items[b] &&
                                (size >= LEAST_TELLING_BYTES ||
                                 (site != NO_INDEX && site == snapshot_site(snapshot, b))));
}

static uint32_t target_of(const struct snapshot *snapshot, uint32_t edge)
{
    return edge_object(snapshot->graph.edges.items[edge]);
}

static uint32_t word_of(const struct snapshot *snapshot, uint32_t edge)
{
    return snapshot->graph.edge_words.count ? snapshot->graph.edge_words.items[edge] : 0;
}

static bool may_link(const struct owners *owners, uint32_t source, uint32_t edge)
{
    const struct snapshot *snapshot = owners->order.snapshot;
    if (!are_alike(snapshot, source, target_of(snapshot, edge)))
        return false;
    enum path_grade grade = path_order_edge_grade(&owners->order, source, edge);
    return snapshot_type(snapshot, source)
               ? grade == PATH_TYPED
               : grade == PATH_CONSERVATIVE && word_of(snapshot, edge) <= LAST_LINK_WORD;
}

/* Only a link that could be on a path as good as its target's own counts. */
static bool is_link(const struct reunion *reunion, uint32_t source, uint32_t edge)
{
    const struct owners *owners = reunion->owners;
    uint32_t target = target_of(reunion->snapshot, edge);
    if (!may_link(owners, source, edge))
        return false;
    enum path_grade grade = shortest_paths_grade(&owners->paths, reunion->positions[target]);
    return grade == shortest_paths_grade(&owners->paths, reunion->positions[source]) &&
           grade >= path_order_edge_grade(&owners->order, source, edge) &&
           reunion->depths[owners_of(owners, source)] == reunion->depths[owners_of(owners, target)];
}

static void find_entrance(struct reunion *reunion, uint32_t object)
{
    const struct object_tree *tree = &reunion->owners->paths.tree;
    for (uint32_t node = reunion->positions[object];
         !bits_has(reunion->climbed, tree->objects[node]); node = tree->parents[node]) {
        uint32_t parent = tree->parents[node];
        bits_add(reunion->climbed, tree->objects[node]);
        if (!(parent & TREE_TOP) && is_link(reunion, tree->objects[parent], tree->edges[node]))
            continue;
        bits_add(reunion->is_entrance, tree->objects[node]);
        entrance_vector_intern(&reunion->entrances, &reunion->entrance_by_object,
                               tree->objects[node], 0, (struct entrance){.position = node});
        return;
    }
}

static void count_links(struct reunion *reunion)
{
    const struct snapshot *snapshot = reunion->snapshot;
    const struct heap_graph *graph = &snapshot->graph;
    for (uint32_t source = 0; source < heap_graph_count(graph); source++) {
        for (uint32_t i = graph->first_edges[source]; i < graph->first_edges[source + 1]; i++) {
            uint32_t target = target_of(snapshot, i);
            if (!bits_has(reunion->is_entrance, target) || target == source ||
                !is_link(reunion, source, i))
                continue;
            struct entrance *entrance =
                &reunion->entrances.items[map_find(&reunion->entrance_by_object, target, 0)];
            uint32_t step = word_of(snapshot, i);
            entrance->first_step = entrance->link_count++ ? entrance->first_step : step;
            entrance->has_other_steps |= step != entrance->first_step;
        }
    }
}

/* No link leads to the head of a list or a tree. If there are links back, only those do: several to
 * the top of a tree, and one to each end of a list. */
static unsigned distance_from_head(const struct entrance *entrance)
{
    if (!entrance->link_count)
        return 0;
    return entrance->has_other_steps ? 3 : entrance->link_count > 1 ? 1 : 2;
}

static int compare_entrances(const void *left, const void *right)
{
    const struct entrance *a = left, *b = right;
    return compare_u64(distance_from_head(a), distance_from_head(b))
               ?: compare_u64(a->position, b->position);
}

static void gather_members(struct reunion *reunion, uint32_t head)
{
    const struct heap_graph *graph = &reunion->snapshot->graph;
    struct u32_vector *members = &reunion->members;
    members->count = 0;
    map_deinit(&reunion->member_words);
    reunion->member_words = (struct map){0};
    u32_vector_push(members, head);
    bits_add(reunion->visited, head);
    for (size_t next = 0; next < members->count; next++) {
        uint32_t source = members->items[next];
        for (uint32_t i = graph->first_edges[source]; i < graph->first_edges[source + 1]; i++) {
            uint32_t target = target_of(reunion->snapshot, i);
            if (!is_link(reunion, source, i))
                continue;
            if (reunion->member_words.count <= LIST_WORDS)
                map_add(&reunion->member_words, word_of(reunion->snapshot, i), 0);
            if (!bits_has(reunion->visited, target)) {
                bits_add(reunion->visited, target);
                u32_vector_push(members, target);
            }
        }
    }
}

/* An index keeps what it has. But without types an event loop looks like one, so there the nearest
 * root prevails if it surely has the head: of a tree, or of a list that has no other links. */
static bool prevails(const struct reunion *reunion, const struct entrance *head)
{
    const struct owners *owners = reunion->owners;
    SCOPED(map_deinit) struct map places = {0};
    SCOPED(u32_vector_deinit) struct u32_vector counts = {0};
    bool is_nearest = true;
    VECTOR_EACH (member, &reunion->members) {
        uint32_t rival = owners_of(owners, *member);
        if (!bits_has(reunion->is_entrance, *member) ||
            rival == owners->paths.owners[head->position])
            continue;
        ++*u32_vector_intern(&counts, &places, rival, 0, 0);
        is_nearest &= head->position < reunion->positions[*member];
    }
    if (!VECTOR_ANY(count, &counts, *count >= LEAST_INDEX_ENTRANCES))
        return counts.count;
    unsigned distance = distance_from_head(head);
    return is_nearest && !snapshot_type(reunion->snapshot, reunion->members.items[0]) &&
           (distance < 2 || (distance == 2 && reunion->member_words.count <= LIST_WORDS));
}

static void reserve_from(struct reunion *reunion, const struct entrance *head)
{
    const struct owners *owners = reunion->owners;
    const struct u32_vector *members = &reunion->members;
    gather_members(reunion, owners->paths.tree.objects[head->position]);
    if (members->count < LEAST_MEMBERS) {
        VECTOR_EACH (member, members)
            bits_remove(reunion->visited, *member);
        return;
    }
    if (!prevails(reunion, head))
        return;
    uint32_t owner = owners->paths.owners[head->position];
    reunion->reserved = reunion->reserved ?: NEW_ARRAY(uint32_t, owners->paths.tree.count);
    VECTOR_EACH (member, members)
        reunion->reserved[*member] = owner + 1;
}

uint32_t *split_structures_reserve(const struct owners *owners, const struct crossing_vector *all)
{
    SCOPED(crossing_vector_deinit) struct crossing_vector crossings = {0};
    VECTOR_EACH (crossing, all)
        if (may_link(owners, crossing->source, crossing->edge))
            crossing_vector_push(&crossings, *crossing);
    if (!crossings.count)
        return NULL;
    const struct path_order *order = &owners->order;
    const struct object_tree *tree = &owners->paths.tree;
    AUTO(free) uint32_t *positions = NEW_ARRAY(uint32_t, tree->count);
    AUTO(free) uint32_t *depths = NEW_ARRAY(uint32_t, owners->all.count);
    AUTO(free) uint64_t *climbed = bits_create(tree->count);
    AUTO(free) uint64_t *is_entrance = bits_create(tree->count);
    AUTO(free) uint64_t *visited = bits_create(tree->count);
    struct reunion reunion = {owners,  order->snapshot, positions,         depths,
                              climbed, is_entrance,     .visited = visited};
    for (uint32_t node = 0; node < tree->count; node++)
        positions[tree->objects[node]] = node;
    memset(depths, 0xff, owners->all.count * sizeof *depths);
    for (size_t root = 0; root < order->snapshot->graph.roots.count; root++)
        depths[order->root_owners[root]] =
            min_u64(depths[order->root_owners[root]], order->root_depths[root]);

    VECTOR_EACH (crossing, &crossings) {
        if (!is_link(&reunion, crossing->source, crossing->edge))
            continue;
        find_entrance(&reunion, crossing->source);
        find_entrance(&reunion, target_of(order->snapshot, crossing->edge));
    }
    count_links(&reunion);
    VECTOR_SORT(&reunion.entrances, compare_entrances);
    VECTOR_EACH (entrance, &reunion.entrances)
        if (!bits_has(visited, tree->objects[entrance->position]))
            reserve_from(&reunion, entrance);
    entrance_vector_deinit(&reunion.entrances);
    map_deinit(&reunion.entrance_by_object);
    u32_vector_deinit(&reunion.members);
    map_deinit(&reunion.member_words);
    return reunion.reserved;
}
