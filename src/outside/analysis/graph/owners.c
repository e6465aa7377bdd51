#include "analysis/graph/owners.h"

#include <string.h>

#include "analysis/graph/leak_kinds.h"
#include "analysis/graph/split_structures.h"
#include "analysis/graph/stray_words.h"
#include "base/parallel.h"

enum {
    PART_OBJECTS = 1 << 16,
    SAMPLES = 1024
};

static void list_owners(struct owners *owners, struct strings *strings)
{
    const struct path_order *order = &owners->order;
    VECTOR_EACH (name, &order->names)
        holder_vector_push(&owners->all, (struct holder){.name = *name, .rank = RANK_WEAK});
    for (uint32_t root = 0; root < order->snapshot->graph.roots.count; root++) {
        struct holder *owner = &owners->all.items[order->root_owners[root]];
        owner->rank = min_u64(owner->rank, holder_rank_of_root(order->snapshot, root));
    }
    for (const char *const *name = WORDS("(behind ignored pointers)", "(lost)"); *name; name++)
        holder_vector_push(&owners->all, (struct holder){.name = strings_intern(strings, *name),
                                                         .rank = RANK_LOST});
}

static void add_lost(struct owners *owners)
{
    const struct heap_graph *graph = &owners->order.snapshot->graph;
    uint32_t count = heap_graph_count(graph);
    if (owners->paths.tree.count == count)
        return;
    AUTO(free) uint64_t *heads = bits_create(count);
    size_t bytes = (count / 64 + 1) * sizeof *heads;
    memcpy(heads, owners->paths.reached, bytes);
    AUTO(free) uint8_t *kinds = leak_kinds_of_unreached(graph, heads);
    memset(heads, 0, bytes);
    for (const uint8_t *at = kinds; (at = memchr(at, LEAK_DEFINITE, kinds + count - at)); at++)
        bits_add(heads, at - kinds);
    shortest_paths_extend(&owners->paths, &owners->order, heads, PATH_LOST, owners_lost(owners));
}

/* A sample will do, since a wrong choice costs only time. */
static uint32_t find_commonest(const struct owners *owners)
{
    AUTO(free) uint32_t *votes = NEW_ARRAY(uint32_t, owners->all.count);
    uint32_t count = owners->paths.tree.count, best = 0;
    for (uint32_t node = 0; node < count; node += count / SAMPLES + 1) {
        uint32_t owner = owners->paths.owners[node];
        best = ++votes[owner] > votes[best] ? owner : best;
    }
    return best;
}

static void search(struct owners *owners, const uint64_t *behind_ignored, const uint32_t *reserved)
{
    struct shortest_paths *paths = &owners->paths;
    shortest_paths_find(&owners->order, (struct path_ends){.reserved = reserved}, paths);
    if (behind_ignored)
        shortest_paths_extend(paths, &owners->order, behind_ignored, PATH_IGNORED,
                              owners_lost(owners) - 1);
    add_lost(owners);
    INVARIANT(paths->tree.count == heap_graph_count(&owners->order.snapshot->graph));
    const uint32_t commonest = owners->commonest = find_commonest(owners);
    owners->is_uncommon = bits_create(paths->tree.count);
    owners->uncommon = memory_sparse_array(paths->tree.count, sizeof *owners->uncommon);
    for (uint32_t node = 0, count = paths->tree.count; node < count; node++) {
        if (paths->owners[node] == commonest)
            continue;
        bits_add(owners->is_uncommon, paths->tree.objects[node]);
        owners->uncommon[paths->tree.objects[node]] = paths->owners[node];
    }
}

static void forget_search(struct owners *owners)
{
    shortest_paths_deinit(&owners->paths);
    free(TAKE(owners->is_uncommon));
    free(TAKE(owners->uncommon));
}

void owners_init(struct owners *owners, const struct snapshot *snapshot, struct strings *strings)
{
    *owners = (struct owners){0};
    path_order_init(&owners->order, snapshot, strings);
    list_owners(owners, strings);
}

void owners_find(struct owners *owners, const uint64_t *behind_ignored)
{
    search(owners, behind_ignored, NULL);
    struct crossing_vector crossings = {0};
    owners_list_crossings(owners, &crossings);
    AUTO(free) uint32_t *reserved = split_structures_reserve(owners, &crossings);
    stray_words_reserve(owners, &crossings, &reserved);
    crossing_vector_deinit(&crossings);
    if (reserved) {
        forget_search(owners);
        search(owners, behind_ignored, reserved);
    }
}

void owners_deinit(struct owners *owners)
{
    forget_search(owners);
    path_order_deinit(&owners->order);
    holder_vector_deinit(&owners->all);
    free(TAKE(owners->shared));
}

struct crossing_search {
    const struct owners *owners;
    struct crossing_vector *parts;
};

static void find_crossings(void *context, size_t part)
{
    const struct crossing_search *search = context;
    const struct owners owners = *search->owners; /* a copy, which stays in registers */
    const struct heap_graph *graph = &owners.order.snapshot->graph;
    const uint32_t *first = graph->first_edges, *edges = graph->edges.items;
    uint32_t end = min_u64((part + 1) * PART_OBJECTS, heap_graph_count(graph));
    uint32_t source = part * PART_OBJECTS;
    struct crossing_vector found = {0};
    for (; source < end; source++) {
        uint32_t owner = owners_of(&owners, source), last = first[source + 1];
        for (uint32_t edge = first[source]; owner < owners.order.names.count && edge < last; edge++)
            if (unlikely(owners_of(&owners, edge_object(edges[edge])) != owner))
                crossing_vector_push(&found, (struct crossing){source, edge});
    }
    search->parts[part] = found;
}

void owners_list_crossings(const struct owners *owners, struct crossing_vector *out)
{
    size_t count = (owners->paths.tree.count + (size_t)PART_OBJECTS - 1) / PART_OBJECTS;
    AUTO(free) struct crossing_vector *parts = NEW_ARRAY(struct crossing_vector, count);
    parallel_for(count, find_crossings, &(struct crossing_search){owners, parts});
    for (size_t i = 0; i < count; i++) {
        crossing_vector_push_all(out, &parts[i]);
        crossing_vector_deinit(&parts[i]);
    }
}

static void share(struct owners *owners, struct u32_vector *queue, uint32_t edge,
                  enum holder_rank rank)
{
    uint32_t object = edge_object(edge);
    if (bits_has(owners->shared, object) ||
        owners->all.items[owners_of(owners, object)].rank < rank)
        return;
    bits_add(owners->shared, object);
    u32_vector_push(queue, object);
}

/* Another root can reach an object only by a way that crosses into its owner's part of the heap,
 * and both then reach all that lies beyond the crossing. */
void owners_find_shared(struct owners *owners)
{
    const struct snapshot *snapshot = owners->order.snapshot;
    const struct heap_graph *graph = &snapshot->graph;
    owners->shared = bits_create(heap_graph_count(graph));
    SCOPED(crossing_vector_deinit) struct crossing_vector crossings = {0};
    owners_list_crossings(owners, &crossings);
    SCOPED(u32_vector_deinit) struct u32_vector queue = {0};
    for (enum holder_rank rank = RANK_FIRM; rank < RANK_LOST; rank++, queue.count = 0) {
        for (uint32_t root = 0; root < graph->roots.count; root++) {
            uint32_t edge = graph->roots.items[root].edge;
            if (owners->order.root_owners[root] != owners_of(owners, edge_object(edge)) &&
                holder_rank_of_root(snapshot, root) == rank)
                share(owners, &queue, edge, rank);
        }
        VECTOR_EACH (crossing, &crossings)
            if (owners->all.items[owners_of(owners, crossing->source)].rank == rank)
                share(owners, &queue, graph->edges.items[crossing->edge], rank);
        for (size_t next = 0; next < queue.count; next++) {
            uint32_t object = queue.items[next];
            for (uint32_t i = graph->first_edges[object]; i < graph->first_edges[object + 1]; i++)
                share(owners, &queue, graph->edges.items[i], rank);
        }
    }
}
