/* The graph gains a node 0, which points to a node for each holder, which point to objects. */
#include "analysis/graph/dominators.h"

#include "analysis/graph/leak_kinds.h"
#include "analysis/graph/semi_nca.h"
#include "base/bits.h"
#include "base/parallel.h"

enum {
    /* A depth-first search cannot tell what it will need next, so it waits for every cache miss.
     * It walks a copy of the graph that costs one miss for each object. That has a record for each:
     * the object, its count of edges, which gives way to its position, and its targets' records. */
    RECORD_OBJECT = 0,
    RECORD_COUNT = 1,
    RECORD_POSITION = 1,
    RECORD_TARGETS = 2,
    PREFETCH_STEP = 16,
    VISITS_AHEAD = 6,
    REGIONS_AHEAD = 8
};

/* An edge that is still to be followed, from a position to a record. */
struct pending_edge {
    uint32_t from, place, edge;
};

DEFINE_VECTOR(pending_edge_vector, struct pending_edge)

/* A root, as an edge from its holder's node. A holder has a node for each rank of its roots. */
struct holding {
    uint32_t rank, holder, root, position;
};

DEFINE_VECTOR(holding_vector, struct holding)

struct dominator_walk {
    const struct snapshot *snapshot;
    const struct heap_graph *graph;
    struct strings *strings;
    struct dominators *out;
    uint32_t *records;
    uint64_t *seen; /* by half of a record's place */
    struct pending_edge_vector visits;
    struct other_edge_vector others;        /* they lead to records until the walk has ended */
    uint64_t *has_forward_edge, *is_parent; /* by position, in the finished tree */
    struct holding_vector holdings;         /* by position */
    uint32_t rank_starts[RANK_LOST + 1];    /* positions */
};

static inline uint32_t record_of(const struct heap_graph *graph, uint32_t object)
{
    return graph->first_edges[object] + RECORD_TARGETS * object;
}

static void make_records(void *context, struct range objects)
{
    const struct dominator_walk *walk = context;
    const struct heap_graph *graph = walk->graph;
    const uint32_t *first = graph->first_edges, *edges = graph->edges.items;
    uint32_t *next = walk->records + record_of(graph, objects.start);
    for (uint32_t object = objects.start; object < objects.end; object++) {
        *next++ = object;
        *next++ = first[object + 1] - first[object];
        for (uint32_t edge = first[object]; edge < first[object + 1]; edge++) {
            if (edge + UINT64_C(2) * PREFETCH_STEP < graph->edges.count)
                prefetch(&first[edge_object(edges[edge + 2 * PREFETCH_STEP])]);
            *next++ = record_of(graph, edge_object(edges[edge]));
        }
    }
}

/* Returns whether the edge leads to an object that the search has been to, and notes it if so. */
static inline bool is_other_edge(struct dominator_walk *walk, uint32_t from, uint32_t place)
{
    if (!bits_has(walk->seen, place / RECORD_TARGETS))
        return false;
    walk->others.items[walk->others.count++] = (struct other_edge){from, place};
    return true;
}

static inline void enter(struct dominator_walk *walk, struct pending_edge visit)
{
    uint32_t *record = &walk->records[visit.place];
    uint32_t object = record[RECORD_OBJECT], count = record[RECORD_COUNT];
    uint32_t first_edge = visit.place - RECORD_TARGETS * object;
    uint32_t position = object_tree_add(&walk->out->tree, object, visit.from, visit.edge);
    record[RECORD_POSITION] = position;
    bits_add(walk->seen, visit.place / RECORD_TARGETS);
    pending_edge_vector_reserve(&walk->visits, count);
    for (uint32_t i = count; i--;) {
        uint32_t place = record[RECORD_TARGETS + i];
        prefetch(&walk->records[place]);
        prefetch(&walk->records[place + RECORD_TARGETS + 1]);
        if (!is_other_edge(walk, position, place))
            walk->visits.items[walk->visits.count++] =
                (struct pending_edge){position, place, first_edge + i};
    }
}

/* Every edge of an object goes on the stack at once, so that on the way back, at least, the search
 * knows what it will need. */
static void descend(struct dominator_walk *walk, uint32_t object, uint32_t parent, uint32_t root)
{
    struct pending_edge_vector *visits = &walk->visits;
    pending_edge_vector_push(visits,
                             (struct pending_edge){parent, record_of(walk->graph, object), root});
    while (visits->count) {
        struct pending_edge visit = visits->items[--visits->count];
        if (visits->count > VISITS_AHEAD) {
            uint32_t later = visits->items[visits->count - VISITS_AHEAD].place;
            prefetch(&walk->records[later]);
            prefetch(&walk->seen[later / RECORD_TARGETS / 64]);
        }
        if (!is_other_edge(walk, visit.from, visit.place))
            enter(walk, visit);
    }
}

enum holder_rank holder_rank_of_root(const struct snapshot *snapshot, uint32_t index)
{
    const struct heap_root *root = &snapshot->graph.roots.items[index];
    const struct root_name *name = &snapshot->root_names.items[index];
    if (name->is_weak)
        return RANK_WEAK;
    uint32_t object = edge_object(root->edge);
    return !name->is_typed && root->kind != ROOT_MEMORY && snapshot_type(snapshot, object) &&
                   !snapshot_is_closure(snapshot, object)
               ? RANK_STALE
               : RANK_FIRM;
}

static int compare_holdings(const void *left, const void *right)
{
    const struct holding *a = left, *b = right;
    return compare_u64(a->rank, b->rank)
               ?: compare_u64(a->holder, b->holder)
               ?: compare_u64(a->root, b->root);
}

/* Holders with typed roots are numbered first, and so are named first among sharers. */
static void list_holdings(struct dominator_walk *walk)
{
    const struct snapshot *snapshot = walk->snapshot;
    struct holder_vector *holders = &walk->out->holders;
    SCOPED(map_deinit) struct map by_name = {0};
    for (unsigned pass = 0; pass < 2; pass++) {
        for (uint32_t root = 0; root < snapshot->root_names.count; root++) {
            const struct root_name *name = &snapshot->root_names.items[root];
            if (name->is_typed != (pass == 0))
                continue;
            enum holder_rank rank = holder_rank_of_root(snapshot, root);
            struct holder *holder =
                holder_vector_intern(holders, &by_name, name->holder, 0,
                                     (struct holder){.name = name->holder, .rank = rank});
            holder->rank = min_u64(holder->rank, rank);
            holding_vector_push(&walk->holdings,
                                (struct holding){rank, holder - holders->items, root, 0});
        }
    }
    VECTOR_SORT(&walk->holdings, compare_holdings);
}

/* Until the tree is finished, a holder's node has the holder in place of an edge. */
static void walk_from_roots(struct dominator_walk *walk)
{
    struct object_tree *tree = &walk->out->tree;
    struct holding *holding = walk->holdings.items;
    for (size_t rank = RANK_FIRM, i = 0; rank <= RANK_LOST; rank++) {
        walk->rank_starts[rank] = tree->count;
        for (; i < walk->holdings.count && holding[i].rank == rank; i++) {
            bool is_same =
                i && holding[i - 1].holder == holding[i].holder && holding[i - 1].rank == rank;
            holding[i].position = is_same ? holding[i - 1].position
                                          : object_tree_add(tree, NO_INDEX, 0, holding[i].holder);
            uint32_t root = holding[i].root;
            descend(walk, edge_object(walk->graph->roots.items[root].edge), holding[i].position,
                    root);
        }
    }
}

static void walk_from_lost(struct dominator_walk *walk)
{
    uint32_t count = heap_graph_count(walk->graph), position = NO_INDEX;
    AUTO(free) uint64_t *reached = bits_create(count);
    for (uint32_t object = 0; object < count; object++)
        if (bits_has(walk->seen, record_of(walk->graph, object) / RECORD_TARGETS))
            bits_add(reached, object);
    AUTO(free) uint8_t *kinds = leak_kinds_of_unreached(walk->graph, reached);
    for (uint32_t object = 0; object < count; object++) {
        if (kinds[object] != LEAK_DEFINITE)
            continue;
        if (position == NO_INDEX) {
            struct holder lost = {.name = strings_intern(walk->strings, "(lost)"),
                                  .rank = RANK_LOST};
            position = object_tree_add(&walk->out->tree, NO_INDEX, 0,
                                       holder_vector_push(&walk->out->holders, lost));
        }
        descend(walk, object, position, NO_INDEX);
    }
}

static void note_positions(void *context, struct range objects)
{
    const struct dominator_walk *walk = context;
    for (uint32_t object = objects.start; object < objects.end; object++)
        walk->out->positions[object] =
            walk->records[record_of(walk->graph, object) + RECORD_POSITION];
}

/* Whether an edge between two positions counts. None leads to a later rank. */
static inline bool same_rank(const uint32_t *rank_starts, uint32_t from, uint32_t to)
{
    enum holder_rank rank = RANK_LOST;
    while (from < rank_starts[rank])
        rank--;
    return to >= rank_starts[rank];
}

/* An edge into an earlier rank becomes a loop, which means nothing. */
static void number_targets(void *context, struct range range)
{
    const struct dominator_walk *walk = context;
    struct other_edge *edges = walk->others.items;
    for (size_t i = range.start; i < range.end; i++) {
        if (i + 2 * PREFETCH_STEP < range.end)
            prefetch(&walk->records[edges[i + 2 * PREFETCH_STEP].to + RECORD_POSITION]);
        uint32_t to = walk->records[edges[i].to + RECORD_POSITION];
        edges[i].to = same_rank(walk->rank_starts, edges[i].from, to) ? to : edges[i].from;
    }
}

/* The search's edge serves an object whose parent dominates it. Another may have an edge from its
 * dominator that the search came to too late, and such an edge leads to a later node. */
static void find_direct_edges(void *context, struct range objects)
{
    const struct dominator_walk *walk = context;
    const struct heap_graph *graph = walk->graph;
    const struct object_tree *tree = &walk->out->tree;
    const uint32_t *positions = walk->out->positions;
    for (uint32_t object = objects.start; object < objects.end; object++) {
        uint32_t node = positions[object];
        if (!bits_has(walk->has_forward_edge, node) || !bits_has(walk->is_parent, node))
            continue;
        for (uint32_t i = graph->first_edges[object]; i < graph->first_edges[object + 1]; i++) {
            uint32_t target = positions[edge_object(graph->edges.items[i])];
            uint32_t *known = &tree->edges[target];
            if (tree->parents[target] == node &&
                (*known == NO_INDEX ||
                 (snapshot_label(walk->snapshot, i) && !snapshot_label(walk->snapshot, *known))))
                *known = i;
        }
    }
}

static void find_direct_roots(const struct dominator_walk *walk)
{
    const struct heap_graph *graph = walk->graph;
    const struct object_tree *tree = &walk->out->tree;
    const uint32_t *positions = walk->out->positions;
    const struct root_name *names = walk->snapshot->root_names.items;
    VECTOR_EACH (holding, &walk->holdings) {
        uint32_t target = positions[edge_object(graph->roots.items[holding->root].edge)];
        uint32_t *known = &tree->edges[target], parent = tree->parents[target];
        bool is_direct = parent == holding->position ||
                         (parent == 0 && same_rank(walk->rank_starts, holding->position, target));
        if (is_direct &&
            (*known == NO_INDEX || names[holding->root].is_typed > names[*known].is_typed))
            *known = holding->root;
    }
}

static void arrange_by_dominators(struct dominator_walk *walk)
{
    struct object_tree *tree = &walk->out->tree;
    AUTO(free) uint64_t *has_forward_edge = walk->has_forward_edge = bits_create(tree->count);
    AUTO(free) uint64_t *is_parent = walk->is_parent = bits_create(tree->count);
    VECTOR_EACH (edge, &walk->others)
        has_forward_edge[edge->from / 64] |= (uint64_t)(edge->from < edge->to) << edge->from % 64;
    uint32_t *dominators = semi_nca(tree->parents, tree->count, &walk->others);
    for (uint32_t node = 0; node < tree->count; node++) {
        tree->edges[node] = dominators[node] == tree->parents[node] ? tree->edges[node] : NO_INDEX;
        bits_add(is_parent, dominators[node]);
    }
    free(tree->parents);
    tree->parents = dominators;
    parallel_ranges(heap_graph_count(walk->graph), find_direct_edges, walk);
    find_direct_roots(walk);
}

/* The subtrees under node 0 are the regions: one for each holder's node, and one for each shared
 * object. An edge can enter a region only at its top, so holders are spread over the small graph of
 * the regions, one after another. A region with many sharers stops them, as all that it leads to
 * has as many. */
struct regions {
    const struct dominator_walk *walk;
    uint32_t count;
    uint32_t *by_position;
    uint64_t *is_shared; /* by object: it is the top of a region */
    uint32_t *first_links;
    struct u32_vector links; /* the regions that each leads to */
    uint32_t *holders;       /* by region, so far; or NO_INDEX */
    struct map joined;
};

static void number_regions(struct regions *regions)
{
    const struct object_tree *tree = &regions->walk->out->tree;
    for (uint32_t node = 1; node < tree->count; node++) {
        uint32_t parent = tree->parents[node];
        regions->by_position[node] = parent ? regions->by_position[parent] : regions->count++;
        if (!parent && tree->objects[node] != NO_INDEX)
            bits_add(regions->is_shared, tree->objects[node]);
    }
}

/* Counts the link, or once there is room, stores it before the others of its region. */
static inline void add_link(struct regions *regions, uint32_t from, uint32_t edge)
{
    if (likely(!bits_has(regions->is_shared, edge_object(edge))))
        return;
    uint32_t to = regions->walk->out->positions[edge_object(edge)];
    if (!same_rank(regions->walk->rank_starts, from, to))
        return;
    uint32_t *first = &regions->first_links[regions->by_position[from]];
    if (regions->links.items)
        regions->links.items[--*first] = regions->by_position[to];
    else
        ++*first;
}

static void add_links(struct regions *regions)
{
    const struct heap_graph *graph = regions->walk->graph;
    VECTOR_EACH (holding, &regions->walk->holdings)
        add_link(regions, holding->position, graph->roots.items[holding->root].edge);
    for (uint32_t object = 0; object < heap_graph_count(graph); object++)
        for (uint32_t i = graph->first_edges[object]; i < graph->first_edges[object + 1]; i++)
            add_link(regions, regions->walk->out->positions[object], graph->edges.items[i]);
}

static void link_regions(struct regions *regions)
{
    add_links(regions);
    for (uint32_t region = 0; region < regions->count; region++)
        regions->first_links[region + 1] += regions->first_links[region];
    u32_vector_reserve(&regions->links, regions->first_links[regions->count] + 1);
    add_links(regions);
}

/* The holder that stands for @known and @more. It is @known if that needs no change. */
static uint32_t join(struct regions *regions, uint32_t known, uint32_t more)
{
    struct holder_vector *holders = &regions->walk->out->holders;
    if (known == NO_INDEX || known == more)
        return more;
    struct holder joint = holders->items[known];
    if (!joint.sharer_count)
        joint = (struct holder){.rank = joint.rank, .sharer_count = 1, .sharers = {known}};
    if (joint.sharer_count > MOST_SHARERS || joint.sharers[joint.sharer_count - 1] == more)
        return known;
    uint32_t index =
        map_intern(&regions->joined, known, joint.sharer_count < MOST_SHARERS ? more : NO_INDEX,
                   holders->count);
    if (index < holders->count)
        return index;
    if (joint.sharer_count < MOST_SHARERS)
        joint.sharers[joint.sharer_count] = more;
    joint.sharer_count++;
    joint.rank = min_u64(joint.rank, holders->items[more].rank);
    return holder_vector_push(holders, joint);
}

static void spread(struct regions *regions, uint32_t start, uint32_t holder, uint32_t *queue)
{
    const uint32_t *first = regions->first_links, *links = regions->links.items;
    queue[0] = start;
    for (size_t next = 0, end = 1; next < end; next++) {
        if (next + 2 * REGIONS_AHEAD < end) {
            prefetch(&first[queue[next + 2 * REGIONS_AHEAD]]);
            prefetch(&links[first[queue[next + REGIONS_AHEAD]]]);
        }
        for (uint32_t i = first[queue[next]]; i < first[queue[next] + 1]; i++) {
            uint32_t *known = &regions->holders[links[i]], joint = join(regions, *known, holder);
            if (joint != *known)
                queue[end++] = links[i];
            *known = joint;
        }
    }
}

static void name_holder(struct dominators *dominators, struct strings *strings, uint32_t index)
{
    struct holder *holder = &dominators->holders.items[index];
    if (holder->name || !holder->sharer_count)
        return;
    SCOPED(buffer_deinit) struct buffer name = {0};
    for (uint32_t i = 0; i < holder->sharer_count; i++) {
        const char *sharer =
            i == MOST_SHARERS
                ? "others"
                : strings_get(strings, dominators->holders.items[holder->sharers[i]].name);
        buffer_format(&name, "%s%s", i ? " + " : "", sharer ?: "?");
    }
    holder->name = strings_intern(strings, buffer_text(&name));
}

static void hang_shared(const struct dominator_walk *walk)
{
    struct object_tree *tree = &walk->out->tree;
    AUTO(free) uint32_t *by_position = NEW_ARRAY(uint32_t, tree->count);
    AUTO(free) uint64_t *is_shared = bits_create(heap_graph_count(walk->graph));
    struct regions regions = {walk, .by_position = by_position, .is_shared = is_shared};
    number_regions(&regions);
    AUTO(free) uint32_t *first_links = regions.first_links = NEW_ARRAY(uint32_t, regions.count + 1);
    AUTO(free) uint32_t *holders = regions.holders = NEW_ARRAY(uint32_t, regions.count);
    AUTO(free) uint32_t *queue = NEW_ARRAY(uint32_t, regions.count);
    for (uint32_t region = 0; region < regions.count; region++)
        holders[region] = NO_INDEX;
    link_regions(&regions);
    VECTOR_EACH (holding, &walk->holdings)
        if (holding == walk->holdings.items || holding[-1].position != holding->position)
            spread(&regions, by_position[holding->position], holding->holder, queue);
    for (uint32_t node = 1; node < tree->count; node++) {
        if (tree->parents[node] || tree->objects[node] == NO_INDEX)
            continue;
        name_holder(walk->out, walk->strings, holders[by_position[node]]);
        tree->parents[node] = TREE_TOP | holders[by_position[node]];
    }
    u32_vector_deinit(&regions.links);
    map_deinit(&regions.joined);
}

/* Makes a top of each object under node 0 or under a holder's node, and adds the shared holders. */
static void hang_tops(const struct dominator_walk *walk)
{
    struct object_tree *tree = &walk->out->tree;
    for (uint32_t node = 1; node < tree->count; node++)
        if (!tree->parents[node] && tree->objects[node] != NO_INDEX)
            hang_shared(walk); /* which hangs them all */
    for (uint32_t node = 0; node < tree->count; node++) {
        uint32_t parent = tree->parents[node];
        if (tree->objects[node] == NO_INDEX)
            tree->parents[node] = TREE_TOP;
        else if (!(parent & TREE_TOP) && tree->objects[parent] == NO_INDEX)
            tree->parents[node] = TREE_TOP | tree->edges[parent];
    }
}

struct error *dominators_find(const struct snapshot *snapshot, struct strings *strings,
                              struct dominators *out)
{
    const struct heap_graph *graph = &snapshot->graph;
    uint32_t count = heap_graph_count(graph);
    uint64_t places = graph->edges.count + (uint64_t)RECORD_TARGETS * count;
    uint64_t most_nodes = count + graph->roots.count + 2;
    if (places + graph->roots.count > UINT32_MAX || most_nodes >= TREE_TOP)
        return error_new("the heap is too large for dominators: its pointers, and twice its "
                         "objects, come to more than 4,294,967,295");
    *out = (struct dominators){.positions = NEW_ARRAY(uint32_t, count)};
    object_tree_init(&out->tree, most_nodes);
    object_tree_add(&out->tree, NO_INDEX, 0, NO_INDEX);
    struct dominator_walk walk = {.snapshot = snapshot,
                                  .graph = graph,
                                  .strings = strings,
                                  .out = out,
                                  .records = NEW_ARRAY(uint32_t, places + RECORD_TARGETS),
                                  .seen = bits_create(places / RECORD_TARGETS)};
    other_edge_vector_reserve(&walk.others, graph->edges.count + graph->roots.count + count);
    parallel_ranges(count, make_records, &walk);
    list_holdings(&walk);
    walk_from_roots(&walk);
    walk_from_lost(&walk);
    parallel_ranges(count, note_positions, &walk);
    parallel_ranges(walk.others.count, number_targets, &walk);
    free(walk.records);
    free(walk.seen);
    pending_edge_vector_deinit(&walk.visits);

    arrange_by_dominators(&walk);
    hang_tops(&walk);
    holding_vector_deinit(&walk.holdings);
    INVARIANT(dominators_are_valid(out, graph));
    return NULL;
}

void dominators_deinit(struct dominators *dominators)
{
    holder_vector_deinit(&dominators->holders);
    object_tree_deinit(&dominators->tree);
    free(TAKE(dominators->positions));
}

bool dominators_are_valid(const struct dominators *dominators, const struct heap_graph *graph)
{
    const struct object_tree *tree = &dominators->tree;
    struct amount whole = {0}, under_tops = {0};
    for (uint32_t object = 0; object < heap_graph_count(graph); object++) {
        uint32_t node = dominators->positions[object];
        if (node >= tree->count || tree->objects[node] != object)
            return false;
        uint32_t parent = tree->parents[node];
        if (parent & TREE_TOP ? (parent & ~TREE_TOP) >= dominators->holders.count : parent >= node)
            return false;
        amount_add(&whole, (struct amount){graph->sizes.items[object], 1});
    }
    AUTO(free) struct amount *retained = dominators_retained(dominators, graph);
    for (uint32_t node = 0; node < tree->count; node++)
        if (tree->objects[node] != NO_INDEX && tree->parents[node] & TREE_TOP)
            amount_add(&under_tops, retained[node]);
    return under_tops.bytes == whole.bytes && under_tops.blocks == whole.blocks;
}

struct amount *dominators_retained(const struct dominators *dominators,
                                   const struct heap_graph *graph)
{
    const struct object_tree *tree = &dominators->tree;
    struct amount *retained = NEW_ARRAY(struct amount, tree->count);
    for (uint32_t node = tree->count; node--;) {
        if (tree->objects[node] == NO_INDEX)
            continue;
        amount_add(&retained[node], (struct amount){graph->sizes.items[tree->objects[node]], 1});
        if (!(tree->parents[node] & TREE_TOP))
            amount_add(&retained[tree->parents[node]], retained[node]);
    }
    return retained;
}

uint32_t *dominators_holders(const struct dominators *dominators)
{
    const struct object_tree *tree = &dominators->tree;
    uint32_t *holders = NEW_ARRAY(uint32_t, tree->count);
    for (uint32_t node = 0; node < tree->count; node++) {
        uint32_t parent = tree->parents[node];
        holders[node] = parent & TREE_TOP ? parent & ~TREE_TOP : holders[parent];
    }
    return holders;
}
