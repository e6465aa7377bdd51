/* A breadth-first search for each grade in turn. The steps that a grade may not take are put off,
 * with their depth, and join the search of their own grade when it gets that deep. */
#include "analysis/graph/shortest_paths.h"

#include "base/bits.h"
#include "base/parallel.h"

enum {
    /* A wide level is expanded in parts, on all cores, and then taken in by one. */
    PART_NODES = 8192,
    PARTS = 32,
    PREFETCH_STEP = 12,
    /* From this width a level is put roughly in order of address, into so many bins. */
    WIDE_LEVEL = 1 << 15,
    BINS = 512
};

struct path_arrival {
    uint32_t object, parent, edge, depth;
};

DEFINE_VECTOR(path_arrival_vector, struct path_arrival)

struct search_part {
    struct path_arrival_vector by_grade[PATH_GRADE_COUNT];
};

struct path_search {
    const struct snapshot *snapshot;
    const uint64_t *targets;
    size_t missing; /* targets */
    struct object_tree tree;
    uint64_t *seen;
    enum path_grade grade;
    uint32_t depth;     /* of the nodes being added */
    struct range nodes; /* being expanded */
    struct path_arrival_vector ordered;
    struct search_part put_off, parts[PARTS];
};

static inline void arrive(struct path_search *search, struct path_arrival arrival)
{
    if (bits_has(search->seen, arrival.object))
        return;
    bits_add(search->seen, arrival.object);
    object_tree_add(&search->tree, arrival.object, arrival.parent, arrival.edge);
    search->missing -= !search->targets || bits_has(search->targets, arrival.object);
}

static inline enum path_grade edge_grade(const struct snapshot *snapshot, uint32_t source,
                                         uint32_t edge, bool is_doubtful)
{
    if (unlikely(is_doubtful))
        return snapshot_label(snapshot, edge) ? PATH_TYPED : PATH_INTERIOR;
    return snapshot_is_closure(snapshot, source) || snapshot_label(snapshot, edge)
               ? PATH_TYPED
               : PATH_CONSERVATIVE;
}

static inline void prefetch_ahead(const struct snapshot *snapshot, const uint32_t *waiting)
{
    const uint32_t *first = snapshot->graph.first_edges;
    prefetch(&first[waiting[2 * PREFETCH_STEP]]);
    uint32_t edge = first[waiting[PREFETCH_STEP]];
    prefetch(snapshot->graph.edges.items + edge);
    if (snapshot->edge_labels.count)
        prefetch(snapshot->edge_labels.items + edge);
    if (snapshot->runtime && snapshot->object_types.count)
        prefetch(snapshot->object_types.items + waiting[PREFETCH_STEP]);
}

static void expand_part(void *context, size_t index)
{
    struct path_search *search = context;
    const struct snapshot *snapshot = search->snapshot;
    const uint32_t *first = snapshot->graph.first_edges, *objects = search->tree.objects;
    const uint32_t *edges = snapshot->graph.edges.items, depth = search->depth;
    const enum path_grade least = search->grade;
    struct search_part part = search->parts[index]; /* a copy, which shares no cache line */
    uint32_t start = search->nodes.start + index * PART_NODES;
    for (uint32_t node = start, end = min_u64(start + PART_NODES, search->nodes.end); node < end;
         node++) {
        if (node + 2 * PREFETCH_STEP < end)
            prefetch_ahead(snapshot, &objects[node]);
        uint32_t source = objects[node];
        for (uint32_t edge = first[source], last = first[source + 1]; edge < last; edge++) {
            uint32_t target = edge_object(edges[edge]);
            if (!bits_has(search->seen, target))
                path_arrival_vector_push(
                    &part.by_grade[max_u64(
                        edge_grade(snapshot, source, edge, target != edges[edge]), least)],
                    (struct path_arrival){target, node, edge, depth});
        }
    }
    search->parts[index] = part;
}

static void take_in(struct path_search *search, struct search_part *part)
{
    for (enum path_grade grade = search->grade; grade < PATH_GRADE_COUNT; grade++) {
        struct path_arrival_vector *arrivals = &part->by_grade[grade];
        for (size_t i = 0; i < arrivals->count; i++) {
            if (grade == search->grade)
                arrive(search, arrivals->items[i]);
            else
                path_arrival_vector_push(&search->put_off.by_grade[grade], arrivals->items[i]);
        }
        arrivals->count = 0;
    }
}

static void expand(struct path_search *search, struct range level)
{
    for (; level.start < level.end && search->missing; level.start = search->nodes.end) {
        search->nodes =
            (struct range){level.start, min_u64(level.start + PARTS * PART_NODES, level.end)};
        size_t count = (search->nodes.end - level.start + PART_NODES - 1) / PART_NODES;
        if (count == 1)
            expand_part(search, 0);
        else
            parallel_for(count, expand_part, search);
        for (size_t i = 0; i < count; i++)
            take_in(search, &search->parts[i]);
    }
}

/* Then the level, and whatever reads the tree later, goes through memory once and in order. */
static void order_level(struct path_search *search, struct range level)
{
    struct object_tree *tree = &search->tree;
    const uint32_t *objects = tree->objects + level.start;
    size_t count = range_size(level), jumps = 0;
    unsigned shift = 32 - __builtin_clz(heap_graph_count(&search->snapshot->graph) / BINS + 1);
    uint32_t starts[BINS + 1] = {0};
    for (size_t i = 0; i < count; i++) {
        starts[(objects[i] >> shift) + 1]++;
        jumps += i && objects[i] >> shift != objects[i - 1] >> shift;
    }
    if (jumps < count / 4 * 3)
        return;
    for (size_t bin = 0; bin < BINS; bin++)
        starts[bin + 1] += starts[bin];
    path_arrival_vector_reserve(&search->ordered, count);
    struct path_arrival *ordered = search->ordered.items;
    for (size_t node = level.start; node < level.end; node++)
        ordered[starts[tree->objects[node] >> shift]++] =
            (struct path_arrival){tree->objects[node], tree->parents[node], tree->edges[node], 0};
    tree->count = level.start;
    for (size_t i = 0; i < count; i++)
        object_tree_add(tree, ordered[i].object, ordered[i].parent, ordered[i].edge);
}

static int compare_arrivals(const void *left, const void *right)
{
    const struct path_arrival *a = left, *b = right;
    return compare_u64(a->depth, b->depth)
               ?: compare_u64(a->parent, b->parent)
               ?: compare_u64(a->edge, b->edge);
}

/* Drops those that a better grade has reached since, and orders the others by depth. */
static void prepare_waiting(const struct path_search *search, struct path_arrival_vector *waiting)
{
    size_t kept = 0;
    bool is_ordered = true;
    VECTOR_EACH (arrival, waiting) {
        if (bits_has(search->seen, arrival->object))
            continue;
        is_ordered &= !kept || waiting->items[kept - 1].depth <= arrival->depth;
        waiting->items[kept++] = *arrival;
    }
    waiting->count = kept;
    if (!is_ordered)
        VECTOR_SORT(waiting, compare_arrivals);
}

static void search_grade(struct path_search *search)
{
    struct path_arrival_vector *waiting = &search->put_off.by_grade[search->grade];
    prepare_waiting(search, waiting);
    uint32_t level_start = search->tree.count;
    for (size_t next = 0; search->missing;) {
        if (level_start == search->tree.count) {
            if (next == waiting->count)
                return;
            search->depth = waiting->items[next].depth;
        }
        for (; next < waiting->count && waiting->items[next].depth == search->depth; next++)
            arrive(search, waiting->items[next]);
        struct range level = {level_start, search->tree.count};
        level_start = level.end;
        if (range_size(level) >= WIDE_LEVEL)
            order_level(search, level);
        search->depth++;
        expand(search, level);
    }
}

/* Of equal paths, that from a global is the best to show, and that from a register the worst. */
static void start_at_roots(struct path_search *search, const uint64_t *chosen)
{
    const struct snapshot *snapshot = search->snapshot;
    for (uint32_t rank = 0; rank <= ROOT_MEMORY; rank++) {
        for (uint32_t i = 0; i < snapshot->graph.roots.count; i++) {
            const struct heap_root *root = &snapshot->graph.roots.items[i];
            const struct root_name *name = &snapshot->root_names.items[i];
            if (root->kind != ROOT_MEMORY - rank || (chosen && !bits_has(chosen, i)))
                continue;
            enum path_grade grade = name->is_weak                ? PATH_WEAK
                                    : name->is_typed             ? PATH_TYPED
                                    : root->edge & EDGE_DOUBTFUL ? PATH_INTERIOR
                                                                 : PATH_CONSERVATIVE;
            path_arrival_vector_push(
                &search->put_off.by_grade[grade],
                (struct path_arrival){edge_object(root->edge), TREE_TOP, i, 0});
        }
    }
}

static void part_deinit(struct search_part *part)
{
    for (size_t grade = 0; grade < PATH_GRADE_COUNT; grade++)
        path_arrival_vector_deinit(&part->by_grade[grade]);
}

void shortest_paths_find(const struct snapshot *snapshot, struct path_ends ends,
                         struct shortest_paths *out)
{
    uint32_t count = heap_graph_count(&snapshot->graph);
    AUTO(free) uint64_t *seen = bits_create(count);
    struct path_search search = {.snapshot = snapshot, .targets = ends.targets, .seen = seen};
    search.missing = ends.targets ? 0 : count;
    for (size_t word = 0; ends.targets && word <= count / 64; word++)
        search.missing += __builtin_popcountll(ends.targets[word]);
    object_tree_init(&search.tree, count);
    if (!ends.sources)
        start_at_roots(&search, ends.roots);
    for (uint32_t object = 0; ends.sources && object < count; object++)
        if (bits_has(ends.sources, object))
            path_arrival_vector_push(&search.put_off.by_grade[PATH_TYPED],
                                     (struct path_arrival){object, TREE_TOP, NO_INDEX, 0});
    for (; search.grade < PATH_GRADE_COUNT; search.grade++) {
        search_grade(&search);
        out->grade_ends[search.grade] = search.tree.count;
    }
    out->tree = search.tree;
    path_arrival_vector_deinit(&search.ordered);
    part_deinit(&search.put_off);
    for (size_t i = 0; i < PARTS; i++)
        part_deinit(&search.parts[i]);
}

enum path_grade shortest_paths_grade(const struct shortest_paths *paths, uint32_t position)
{
    enum path_grade grade = PATH_TYPED;
    while (position >= paths->grade_ends[grade])
        grade++;
    return grade;
}
