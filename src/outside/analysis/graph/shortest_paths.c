/* A breadth-first search for each grade in turn. The steps that a grade may not take are put off,
 * with their depth, and join the search of their own grade when it gets that deep. Each level is
 * kept in order of owner, so the first to arrive at an object is the one that wins a tie. */
#include "analysis/graph/shortest_paths.h"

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
    const struct path_order *order;
    struct path_ends ends;
    size_t missing; /* targets */
    struct shortest_paths paths;
    enum path_grade grade;
    uint32_t depth;     /* of the nodes being added */
    struct range nodes; /* being expanded */
    struct range due;   /* of the arrivals that were put off until this grade and depth */
    struct path_arrival_vector ordered, refused;
    struct search_part put_off, parts[PARTS];
};

static inline uint32_t arrival_owner(const struct path_search *search, struct path_arrival arrival)
{
    return arrival.parent & TREE_TOP ? arrival.parent & ~TREE_TOP
                                     : search->paths.owners[arrival.parent];
}

static inline void arrive(struct path_search *search, struct path_arrival arrival)
{
    struct shortest_paths *paths = &search->paths;
    if (bits_has(paths->reached, arrival.object))
        return;
    uint32_t owner = arrival_owner(search, arrival);
    const uint32_t *reserved = search->ends.reserved;
    if (unlikely(reserved) && reserved[arrival.object] && reserved[arrival.object] != owner + 1) {
        path_arrival_vector_push(&search->refused, arrival);
        return;
    }
    bits_add(paths->reached, arrival.object);
    paths->owners[object_tree_add(&paths->tree, arrival.object, arrival.parent, arrival.edge)] =
        owner;
    search->missing -= !search->ends.targets || bits_has(search->ends.targets, arrival.object);
}

/* Takes in what is due, up to that of @last_owner. */
static void admit_due(struct path_search *search, uint32_t last_owner)
{
    const struct path_arrival *waiting = search->put_off.by_grade[search->grade].items;
    struct range *due = &search->due;
    for (; due->start < due->end && arrival_owner(search, waiting[due->start]) <= last_owner;
         due->start++)
        arrive(search, waiting[due->start]);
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
    const struct path_order *order = search->order;
    const struct snapshot *snapshot = order->snapshot;
    const uint32_t *first = snapshot->graph.first_edges, *objects = search->paths.tree.objects;
    const uint64_t *reached = search->paths.reached;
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
            if (!bits_has(reached, target))
                path_arrival_vector_push(
                    &part.by_grade[max_u64(path_order_edge_grade(order, source, edge), least)],
                    (struct path_arrival){target, node, edge, depth});
        }
    }
    search->parts[index] = part;
}

static void take_in(struct path_search *search, struct search_part *part)
{
    struct path_arrival_vector *arrivals = &part->by_grade[search->grade];
    for (size_t i = 0; i < arrivals->count; i++) {
        if (unlikely(search->due.start < search->due.end))
            admit_due(search, arrival_owner(search, arrivals->items[i]));
        arrive(search, arrivals->items[i]);
    }
    arrivals->count = 0;
    for (enum path_grade grade = search->grade + 1; grade <= PATH_INTERIOR; grade++) {
        if (part->by_grade[grade].count)
            path_arrival_vector_push_all(&search->put_off.by_grade[grade], &part->by_grade[grade]);
        part->by_grade[grade].count = 0;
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
static void order_run(struct path_search *search, struct range level)
{
    struct object_tree *tree = &search->paths.tree;
    const uint32_t *objects = tree->objects + level.start;
    size_t count = range_size(level), jumps = 0;
    unsigned shift =
        32 - __builtin_clz(heap_graph_count(&search->order->snapshot->graph) / BINS + 1);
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
    for (size_t i = 0; i < count; i++) {
        tree->objects[level.start + i] = ordered[i].object;
        tree->parents[level.start + i] = ordered[i].parent;
        tree->edges[level.start + i] = ordered[i].edge;
    }
}

static void order_level(struct path_search *search, struct range level)
{
    const uint32_t *owners = search->paths.owners;
    while (range_size(level) >= WIDE_LEVEL) {
        const uint32_t *first = owners + level.start;
        size_t count = LOWER_BOUND(i, range_size(level), first[i] == first[0]);
        if (count >= WIDE_LEVEL)
            order_run(search, range_at(level.start, count));
        level.start += count;
    }
}

static int compare_arrivals(const void *left, const void *right, void *search)
{
    const struct path_arrival *a = left, *b = right;
    return compare_u64(a->depth, b->depth)
               ?: compare_u64(arrival_owner(search, *a), arrival_owner(search, *b));
}

static size_t end_of_run(struct path_search *search, const struct path_arrival_vector *arrivals,
                         size_t start)
{
    size_t end = min_u64(start + 1, arrivals->count);
    while (end < arrivals->count &&
           compare_arrivals(&arrivals->items[end - 1], &arrivals->items[end], search) <= 0)
        end++;
    return end;
}

/* Drops those that a better grade has reached since, and orders the others by depth and owner. The
 * roots and each earlier grade have left theirs in that order, so there are few runs to merge. */
static void prepare_waiting(struct path_search *search, struct path_arrival_vector *waiting)
{
    VECTOR_KEEP(arrival, waiting, !bits_has(search->paths.reached, arrival->object));
    struct path_arrival *all = waiting->items;
    for (size_t middle = end_of_run(search, waiting, 0), end; middle < waiting->count;
         middle = end) {
        end = end_of_run(search, waiting, middle);
        struct path_arrival_vector *later = &search->ordered;
        path_arrival_vector_push_all(later,
                                     &(struct path_arrival_vector){all + middle, end - middle, 0});
        for (size_t place = end; later->count;) {
            const struct path_arrival *last = &later->items[later->count - 1];
            if (middle && compare_arrivals(&all[middle - 1], last, search) > 0)
                all[--place] = all[--middle];
            else
                all[--place] = later->items[--later->count];
        }
    }
}

static void search_waiting(struct path_search *search)
{
    struct path_arrival_vector *waiting = &search->put_off.by_grade[search->grade];
    prepare_waiting(search, waiting);
    search->due = (struct range){0};
    for (struct range level = {0}; search->missing;) {
        if (level.start < level.end)
            search->depth++;
        else if (search->due.end < waiting->count)
            search->depth = waiting->items[search->due.end].depth;
        else
            break;
        while (search->due.end < waiting->count &&
               waiting->items[search->due.end].depth == search->depth)
            search->due.end++;
        uint32_t start = search->paths.tree.count;
        expand(search, level);
        admit_due(search, NO_INDEX);
        level = (struct range){start, search->paths.tree.count};
        order_level(search, level);
    }
    path_arrival_vector_deinit(waiting);
}

/* A reservation lapses if its owner does not come, so that no object falls to a weaker path. */
static void search_grade(struct path_search *search)
{
    search_waiting(search);
    if (search->refused.count) {
        const uint32_t *reserved = TAKE(search->ends.reserved);
        search->put_off.by_grade[search->grade] = search->refused;
        search->refused = (struct path_arrival_vector){0};
        search_waiting(search);
        search->ends.reserved = reserved;
    }
    for (enum path_grade grade = search->grade; grade < PATH_GRADE_COUNT; grade++)
        search->paths.grade_ends[grade] = search->paths.tree.count;
}

static void start_at_roots(struct path_search *search)
{
    const struct path_order *order = search->order;
    const struct heap_root_vector *roots = &order->snapshot->graph.roots;
    for (uint32_t i = 0; i < roots->count; i++)
        if (!search->ends.roots || bits_has(search->ends.roots, i))
            path_arrival_vector_push(&search->put_off.by_grade[path_order_root_grade(order, i)],
                                     (struct path_arrival){edge_object(roots->items[i].edge),
                                                           TREE_TOP | order->root_owners[i], i,
                                                           order->root_depths[i]});
    for (size_t grade = 0; grade < PATH_GRADE_COUNT; grade++) {
        struct path_arrival_vector *starts = &search->put_off.by_grade[grade];
        if (end_of_run(search, starts, 0) < starts->count)
            qsort_r(starts->items, starts->count, sizeof *starts->items, compare_arrivals, search);
    }
}

static void start_at_sources(struct path_search *search, uint32_t owner)
{
    uint32_t count = heap_graph_count(&search->order->snapshot->graph);
    for (uint32_t word = 0; word <= count / 64; word++)
        for (uint64_t bits = search->ends.sources[word]; bits; bits &= bits - 1)
            path_arrival_vector_push(&search->put_off.by_grade[search->grade],
                                     (struct path_arrival){word * 64 + __builtin_ctzll(bits),
                                                           TREE_TOP | owner, NO_INDEX, 0});
}

static void part_deinit(struct search_part *part)
{
    for (size_t grade = 0; grade < PATH_GRADE_COUNT; grade++)
        path_arrival_vector_deinit(&part->by_grade[grade]);
}

static struct shortest_paths finish_search(struct path_search *search)
{
    for (; search->grade < PATH_GRADE_COUNT; search->grade++)
        search_grade(search);
    path_arrival_vector_deinit(&search->ordered);
    for (size_t i = 0; i < PARTS; i++)
        part_deinit(&search->parts[i]);
    return search->paths;
}

void shortest_paths_find(const struct path_order *order, struct path_ends ends,
                         struct shortest_paths *out)
{
    uint32_t count = heap_graph_count(&order->snapshot->graph);
    struct path_search search = {
        .order = order,
        .ends = ends,
        .missing = ends.targets ? 0 : count,
        .paths = {.owners = NEW_ARRAY(uint32_t, count), .reached = bits_create(count)}};
    for (size_t word = 0; ends.targets && word <= count / 64; word++)
        search.missing += __builtin_popcountll(ends.targets[word]);
    object_tree_init(&search.paths.tree, count);
    if (ends.sources)
        start_at_sources(&search, 0);
    else
        start_at_roots(&search);
    *out = finish_search(&search);
}

void shortest_paths_extend(struct shortest_paths *paths, const struct path_order *order,
                           const uint64_t *sources, enum path_grade grade, uint32_t owner)
{
    struct path_search search = {.order = order,
                                 .ends.sources = sources,
                                 .missing =
                                     heap_graph_count(&order->snapshot->graph) - paths->tree.count,
                                 .paths = *paths,
                                 .grade = grade};
    start_at_sources(&search, owner);
    *paths = finish_search(&search);
}

void shortest_paths_deinit(struct shortest_paths *paths)
{
    object_tree_deinit(&paths->tree);
    free(TAKE(paths->owners));
    free(TAKE(paths->reached));
}

enum path_grade shortest_paths_grade(const struct shortest_paths *paths, uint32_t position)
{
    enum path_grade grade = PATH_TYPED;
    while (position >= paths->grade_ends[grade])
        grade++;
    return grade;
}
