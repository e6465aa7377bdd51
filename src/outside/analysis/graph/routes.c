#include "analysis/graph/routes.h"

#include "analysis/graph/path_text.h"

enum {
    LEAST_LOOP_STEPS = 4
};

struct route_step route_step_at(const struct object_tree *tree, uint32_t position)
{
    uint32_t parent = tree->parents[position];
    return (struct route_step){parent & TREE_TOP ? NO_INDEX : tree->objects[parent],
                               tree->edges[position], tree->objects[position]};
}

static void reverse_from(struct route_step_vector *route, size_t start)
{
    for (size_t end = route->count; start + 1 < end; start++) {
        struct route_step step = route->items[start];
        route->items[start] = route->items[--end];
        route->items[end] = step;
    }
}

void route_append(struct route_step_vector *route, const struct object_tree *tree,
                  uint32_t position)
{
    size_t start = route->count;
    for (; !(position & TREE_TOP); position = tree->parents[position])
        route_step_vector_push(route, route_step_at(tree, position));
    reverse_from(route, start);
}

uint32_t route_step_text(const struct snapshot *snapshot, struct route_step step)
{
    if (step.edge == NO_INDEX)
        return STEP_INDIRECT;
    return step.source == NO_INDEX ? snapshot->root_names.items[step.edge].text
                                   : step_of_edge(snapshot, step.source, step.edge);
}

enum path_grade route_step_grade(const struct path_order *order, struct route_step step)
{
    if (step.edge == NO_INDEX)
        return PATH_TYPED;
    return step.source == NO_INDEX ? path_order_root_grade(order, step.edge)
                                   : path_order_edge_grade(order, step.source, step.edge);
}

/* A step from a closure reads as the closure that it leads to. */
static bool read_alike(const struct inspection *inspection, struct route_step a,
                       struct route_step b)
{
    const struct snapshot *snapshot = inspection->snapshot;
    uint32_t text = route_step_text(snapshot, a);
    return text == route_step_text(snapshot, b) &&
           (text != STEP_FROM_CLOSURE || class_of(&inspection->classes, snapshot, a.object) ==
                                             class_of(&inspection->classes, snapshot, b.object));
}

void route_write(const struct inspection *inspection, const struct route_step_vector *route,
                 struct buffer *out)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    for (size_t i = 0, run; i < route->count; i += run, text.count = 0) {
        struct route_step step = route->items[i];
        for (run = 1;
             i + run < route->count && read_alike(inspection, step, route->items[i + run]);)
            run++;
        run = run < LEAST_LOOP_STEPS ? 1 : run;
        step_append(inspection, &text, route_step_text(inspection->snapshot, step), step.object,
                    step.source == NO_INDEX);
        if (text.count)
            buffer_format(out, run > 1 ? "(%s)*" : "%s", buffer_text(&text));
    }
}

void route_find_cycle(const struct inspection *inspection, uint32_t object,
                      struct route_step_vector *out)
{
    const struct owners *owners = inspection_owners(inspection);
    const struct heap_graph *graph = &inspection->snapshot->graph;
    SCOPED(route_step_vector_deinit) struct route_step_vector found = {0};
    SCOPED(map_deinit) struct map by_object = {0};
    route_step_vector_push(&found, (struct route_step){NO_INDEX, NO_INDEX, object});
    map_intern(&by_object, object, 0, 0);
    for (size_t next = 0; next < found.count; next++) {
        uint32_t source = found.items[next].object;
        for (uint32_t i = graph->first_edges[source]; i < graph->first_edges[source + 1]; i++) {
            struct route_step step = {source, i, edge_object(graph->edges.items[i])};
            if (step.object == object) {
                for (; step.source != NO_INDEX;
                     step = found.items[map_find(&by_object, step.source, 0)])
                    route_step_vector_push(out, step);
                route_step_vector_push(out, step);
                return reverse_from(out, 0);
            }
            if (owners_of(owners, step.object) == owners_lost(owners))
                route_step_vector_intern(&found, &by_object, step.object, 0, step);
        }
    }
}

struct way_search {
    const struct inspection *inspection;
    const struct owners *owners;
    const struct route_step_vector *own;
    uint64_t *is_on_route; /* by object */
    struct map places;     /* from such an object to its index in the route */
    uint8_t *rest_grades;  /* by that index: of the steps after it */
    struct map sorts, by_sort;
    struct other_way_vector *out;
};

/* @passed is how many objects of the route come before the step. A way that has passed its target
 * already only leads back. */
static void consider(struct way_search *search, struct other_way way, uint32_t passed)
{
    const struct inspection *inspection = search->inspection;
    const struct snapshot *snapshot = inspection->snapshot;
    way.joined = map_find(&search->places, way.step.object, 0);
    struct route_step own = search->own->items[way.joined];
    if (way.joined < passed || (own.source == way.step.source && own.edge == way.step.edge))
        return;
    way.grade = max_u64(
        way.from == NO_INDEX ? PATH_TYPED : shortest_paths_grade(&search->owners->paths, way.from),
        max_u64(route_step_grade(&search->owners->order, way.step),
                search->rest_grades[way.joined]));
    uint64_t class =
        way.from == NO_INDEX ? NO_INDEX : class_of(&inspection->classes, snapshot, way.step.source);
    uint32_t sort = map_intern(&search->sorts, class << 32 | route_step_text(snapshot, way.step),
                               way.grade, search->sorts.count);
    other_way_vector_intern(search->out, &search->by_sort, sort, way.owner, way)->count++;
}

static int compare_ways(const void *left, const void *right)
{
    const struct other_way *a = left, *b = right;
    return compare_u64(a->grade, b->grade)
               ?: compare_u64((uint32_t)(a->from + 1), (uint32_t)(b->from + 1))
               ?: compare_u64(a->step.edge, b->step.edge);
}

static void consider_all(struct way_search *search)
{
    const struct owners *owners = search->owners;
    const struct object_tree *tree = &owners->paths.tree;
    const struct heap_graph *graph = &search->inspection->snapshot->graph;
    for (uint32_t root = 0; root < graph->roots.count; root++) {
        struct route_step step = {NO_INDEX, root, edge_object(graph->roots.items[root].edge)};
        if (bits_has(search->is_on_route, step.object))
            consider(search,
                     (struct other_way){NO_INDEX, step, .owner = owners->order.root_owners[root]},
                     0);
    }
    AUTO(free) uint32_t *passed = NEW_ARRAY(uint32_t, tree->count);
    for (uint32_t node = 0; node < owners_rooted_count(owners); node++) {
        uint32_t source = tree->objects[node], parent = tree->parents[node];
        passed[node] =
            (parent & TREE_TOP ? 0 : passed[parent]) + bits_has(search->is_on_route, source);
        for (uint32_t i = graph->first_edges[source]; i < graph->first_edges[source + 1]; i++) {
            struct route_step step = {source, i, edge_object(graph->edges.items[i])};
            if (bits_has(search->is_on_route, step.object))
                consider(search,
                         (struct other_way){node, step, .owner = owners->paths.owners[node]},
                         passed[node]);
        }
    }
}

void other_ways_find(const struct inspection *inspection, const struct route_step_vector *own,
                     struct other_way_vector *out)
{
    const struct owners *owners = inspection_owners(inspection);
    AUTO(free) uint64_t *is_on_route = bits_create(owners->paths.tree.count);
    AUTO(free) uint8_t *rest_grades = NEW_ARRAY(uint8_t, own->count);
    struct way_search search = {inspection, owners, own, is_on_route, .rest_grades = rest_grades,
                                .out = out};
    for (size_t i = own->count; i--;) {
        bits_add(is_on_route, own->items[i].object);
        map_intern(&search.places, own->items[i].object, 0, i);
        if (i)
            rest_grades[i - 1] =
                max_u64(rest_grades[i], route_step_grade(&owners->order, own->items[i]));
    }
    consider_all(&search);
    VECTOR_SORT(out, compare_ways);
    map_deinit(&search.places);
    map_deinit(&search.sorts);
    map_deinit(&search.by_sort);
}

void other_way_write(const struct inspection *inspection, const struct route_step_vector *own,
                     const struct other_way *way, struct buffer *out)
{
    SCOPED(route_step_vector_deinit) struct route_step_vector route = {0};
    if (way->from != NO_INDEX)
        route_append(&route, &inspection_owners(inspection)->paths.tree, way->from);
    route_step_vector_push(&route, way->step);
    for (size_t i = way->joined + 1; i < own->count; i++)
        route_step_vector_push(&route, own->items[i]);
    route_write(inspection, &route, out);
}
