#include "analysis/graph/shapes.h"

#include "base/bits.h"
#include "base/parallel.h"

enum {
    /* Below this depth a path is one shape, whatever it does. */
    MOST_DEPTH = 48,
    /* Without a type, so many pointers are an array; fewer are if they lead to like objects. */
    ARRAY_POINTERS = 24,
    LEAST_ARRAY_POINTERS = 4,
    BATCH_NODES = 1 << 18,
    PART_NODES = 1 << 13,
    PREFETCH_STEP = 16
};

/* What the tree's order scatters over memory, gathered by all cores ahead of the one that needs it.
 */
struct step_sighting {
    uint32_t step, class;
    uint64_t size;
};

struct shape_builder {
    struct shapes *shapes;
    const struct snapshot *snapshot;
    const uint64_t *counted; /* by object */
    uint64_t *needed;        /* by position; NULL for all */
    uint32_t *by_position;
    struct map moves;    /* from a step, a class and a shape to the next shape */
    struct map children; /* from a shape and a class to its first such child */
    /* One core places the nodes of a batch while the others gather the next. */
    struct range placed, gathered; /* positions */
    struct step_sighting *batches; /* room for both */
};

uint32_t step_of_edge(const struct snapshot *snapshot, uint32_t source, uint32_t edge)
{
    if (snapshot_is_closure(snapshot, source))
        return STEP_FROM_CLOSURE;
    uint32_t label = snapshot_label(snapshot, edge);
    if (label)
        return label;
    const struct u32_vector *words = &snapshot->graph.edge_words;
    if (!words->count)
        return STEP_UNKNOWN;
    return words->items[edge] < STEP_ELEMENT - STEP_OFFSET ? STEP_OFFSET | words->items[edge]
                                                           : STEP_ELEMENT;
}

static bool is_element(const struct inspection *inspection, uint32_t source, uint32_t edge)
{
    const struct snapshot *snapshot = inspection->snapshot;
    const uint32_t *edges = snapshot->graph.edges.items;
    uint32_t first = snapshot->graph.first_edges[source];
    uint32_t end = snapshot->graph.first_edges[source + 1];
    if (end - first < LEAST_ARRAY_POINTERS || end - first >= ARRAY_POINTERS)
        return end - first >= ARRAY_POINTERS;
    uint32_t class = class_of(&inspection->classes, snapshot, edge_object(edges[edge])), alike = 0;
    for (uint32_t i = first; i < end; i++)
        alike += class_of(&inspection->classes, snapshot, edge_object(edges[i])) == class;
    return alike >= LEAST_ARRAY_POINTERS;
}

uint32_t shapes_step_at(const struct shapes *shapes, uint32_t position)
{
    const struct snapshot *snapshot = shapes->inspection->snapshot;
    uint32_t edge = shapes->tree->edges[position], parent = shapes->tree->parents[position];
    if (edge == NO_INDEX)
        return STEP_INDIRECT;
    if (parent & TREE_TOP)
        return shapes->root_steps[edge];
    if (!snapshot->runtime && snapshot_label(snapshot, edge))
        return snapshot_label(snapshot, edge);
    uint32_t source = shapes->tree->objects[parent], step = step_of_edge(snapshot, source, edge);
    bool is_offset = step >= STEP_OFFSET && step < STEP_ELEMENT;
    return is_offset && is_element(shapes->inspection, source, edge) ? STEP_ELEMENT : step;
}

/* Many words of one holder that are known only by their offsets read as one. */
static void find_root_steps(struct shapes *shapes)
{
    const struct root_name_vector *names = &shapes->inspection->snapshot->root_names;
    struct strings *strings = &shapes->inspection->recording->strings;
    AUTO(free) uint32_t *untyped = NEW_ARRAY(uint32_t, strings->texts.count + 1);
    AUTO(free) uint32_t *elements = NEW_ARRAY(uint32_t, strings->texts.count + 1);
    VECTOR_EACH (name, names)
        untyped[name->holder] += !name->is_typed;
    shapes->root_steps = NEW_ARRAY(uint32_t, names->count);
    for (size_t i = 0; i < names->count; i++) {
        const struct root_name *name = &names->items[i];
        shapes->root_steps[i] = name->text ?: name->holder;
        if (name->is_typed || !name->holder || untyped[name->holder] < ARRAY_POINTERS)
            continue;
        if (!elements[name->holder])
            elements[name->holder] =
                strings_format(strings, "%s[i]", strings_get(strings, name->holder));
        shapes->root_steps[i] = elements[name->holder];
    }
}

static uint64_t *find_needed(const struct object_tree *tree, const uint64_t *counted)
{
    uint64_t *needed = bits_create(tree->count);
    for (uint32_t node = tree->count; node--;) {
        if (tree->objects[node] == NO_INDEX ||
            !(bits_has(needed, node) || bits_has(counted, tree->objects[node])))
            continue;
        bits_add(needed, node);
        if (!(tree->parents[node] & TREE_TOP))
            bits_add(needed, tree->parents[node]);
    }
    return needed;
}

static inline bool is_needed(const struct shape_builder *builder, uint32_t node)
{
    return builder->needed ? bits_has(builder->needed, node)
                           : builder->shapes->tree->objects[node] != NO_INDEX;
}

static inline void prefetch_node(const struct shape_builder *builder, uint32_t node)
{
    const struct snapshot *snapshot = builder->snapshot;
    const struct object_tree *tree = builder->shapes->tree;
    uint32_t object = tree->objects[node], parent = tree->parents[node];
    prefetch(snapshot->graph.sizes.items + object);
    if (snapshot->object_types.count)
        prefetch(snapshot->object_types.items + object);
    else if (snapshot->graph.sites.count)
        prefetch(snapshot->graph.sites.items + object);
    if (parent & TREE_TOP || tree->edges[node] == NO_INDEX || snapshot->runtime)
        return;
    if (snapshot->edge_labels.count) {
        prefetch(snapshot->edge_labels.items + tree->edges[node]);
    } else if (snapshot->graph.edge_words.count) {
        prefetch(snapshot->graph.edge_words.items + tree->edges[node]);
        prefetch(snapshot->graph.first_edges + tree->objects[parent]);
    }
}

static inline struct step_sighting *sighting_at(const struct shape_builder *builder, uint32_t node)
{
    return &builder->batches[node % (2 * BATCH_NODES)];
}

static void gather(const struct shape_builder *builder, struct range part)
{
    const struct shapes *shapes = builder->shapes;
    for (uint32_t node = part.start; node < part.end; node++) {
        uint32_t object = shapes->tree->objects[node];
        if (node + PREFETCH_STEP < part.end && is_needed(builder, node + PREFETCH_STEP))
            prefetch_node(builder, node + PREFETCH_STEP);
        if (is_needed(builder, node))
            *sighting_at(builder, node) = (struct step_sighting){
                shapes_step_at(shapes, node),
                class_of(&shapes->inspection->classes, builder->snapshot, object),
                builder->snapshot->graph.sizes.items[object]};
    }
}

static uint32_t add_shape(struct shapes *shapes, uint32_t parent, struct step_sighting seen,
                          uint32_t object)
{
    struct path_shape shape = {.parent = parent,
                               .step = seen.step,
                               .class = seen.class,
                               .depth =
                                   parent == NO_INDEX ? 0 : shapes->all.items[parent].depth + 1,
                               .example = object,
                               .first_loop = NO_INDEX,
                               .least_bytes = UINT64_MAX};
    return path_shape_vector_push(&shapes->all, shape);
}

/* An array, a container's inner node or a Haskell closure may come twice on a path for no deeper
 * reason than that two containers are built alike. */
static bool is_generic(const struct shape_builder *builder, const struct path_shape *shape)
{
    const struct recording *recording = builder->shapes->inspection->recording;
    const char *type =
        object_type_name(recording, snapshot_type(builder->snapshot, shape->example));
    return (type && ends_with(type, "[]")) ||
           snapshot_is_closure(builder->snapshot, shape->example) ||
           (shape->step && shape->step < STEP_OFFSET && !*recording_text(recording, shape->step));
}

/* Untyped nodes of one list may differ in their size or in the line that made them, not in both. */
static bool continues_list(const struct shape_builder *builder, const struct path_shape *shape,
                           struct step_sighting seen, uint32_t object)
{
    if (seen.step != shape->step || class_kind(seen.class) == CLASS_TYPE ||
        class_kind(shape->class) == CLASS_TYPE)
        return false;
    const struct classes *classes = &builder->shapes->inspection->classes;
    const struct snapshot *snapshot = builder->snapshot;
    return seen.size == snapshot->graph.sizes.items[shape->example] ||
           classes_line(classes, snapshot_site(snapshot, object)) ==
               classes_line(classes, snapshot_site(snapshot, shape->example));
}

/* The shape that a step from @from goes back to, or NO_INDEX. */
static uint32_t find_loop(const struct shape_builder *builder, uint32_t from,
                          struct step_sighting seen, uint32_t object)
{
    const struct path_shape *all = builder->shapes->all.items;
    if (all[from].depth && (all[from].class == seen.class || all[from].depth >= MOST_DEPTH ||
                            continues_list(builder, &all[from], seen, object)))
        return from;
    uint32_t nearest = NO_INDEX;
    for (uint32_t above = from; all[above].depth; above = all[above].parent) {
        if (all[above].class != seen.class)
            continue;
        if (nearest != NO_INDEX)
            return nearest;
        if (!is_generic(builder, &all[above]))
            return above;
        nearest = above;
    }
    return NO_INDEX;
}

/* The items of a doubly linked list all hang from its head, but only two of them directly. */
static uint32_t find_sibling(struct shape_builder *builder, uint32_t from,
                             struct step_sighting seen)
{
    uint32_t first = map_intern(&builder->children, from, seen.class, builder->shapes->all.count);
    if (first == builder->shapes->all.count)
        return NO_INDEX;
    struct path_shape *sibling = &builder->shapes->all.items[first];
    if (seen.step != STEP_INDIRECT && sibling->step != STEP_INDIRECT && !sibling->is_mixed)
        return NO_INDEX;
    sibling->is_mixed = true;
    return first;
}

static uint32_t make_move(struct shape_builder *builder, uint32_t from, struct step_sighting seen,
                          uint32_t object)
{
    struct shapes *shapes = builder->shapes;
    uint32_t to = find_loop(builder, from, seen, object);
    if (to != NO_INDEX) {
        struct path_shape *shape = &shapes->all.items[to];
        bool is_too_deep = to == from && shape->depth >= MOST_DEPTH;
        struct loop loop = {from, is_too_deep ? STEP_INDIRECT : seen.step, shape->first_loop};
        if (seen.step != STEP_INDIRECT)
            shape->first_loop = loop_vector_push(&shapes->loops, loop);
    } else if ((to = find_sibling(builder, from, seen)) == NO_INDEX) {
        to = add_shape(shapes, from, seen, object);
    }
    return map_intern(&builder->moves, (uint64_t)seen.step << 32 | seen.class, from, to);
}

static uint32_t start_of(struct shape_builder *builder, uint32_t top)
{
    struct shapes *shapes = builder->shapes;
    uint32_t start = map_intern(&builder->moves, top, NO_INDEX, shapes->all.count);
    if (start == shapes->all.count)
        add_shape(shapes, NO_INDEX, (struct step_sighting){.step = top & ~TREE_TOP}, NO_INDEX);
    return start;
}

static inline void place_node(struct shape_builder *builder, uint32_t node,
                              struct step_sighting seen)
{
    const struct object_tree *tree = builder->shapes->tree;
    uint32_t parent = tree->parents[node], object = tree->objects[node];
    uint32_t from = parent & TREE_TOP ? start_of(builder, parent) : builder->by_position[parent];
    uint32_t to = map_find(&builder->moves, (uint64_t)seen.step << 32 | seen.class, from);
    if (unlikely(to == NO_INDEX))
        to = make_move(builder, from, seen, object);
    builder->by_position[node] = to;
    if (builder->counted && !bits_has(builder->counted, object))
        return;
    struct path_shape *shape = &builder->shapes->all.items[to];
    shape->first = shape->amount.blocks ? shape->first : node;
    shape->last = node;
    shape->least_bytes = min_u64(shape->least_bytes, seen.size);
    shape->most_bytes = max_u64(shape->most_bytes, seen.size);
    amount_add(&shape->amount, (struct amount){seen.size, 1});
}

static void do_part(void *context, size_t index)
{
    struct shape_builder *builder = context;
    if (index) {
        uint64_t start = builder->gathered.start + (index - 1) * PART_NODES;
        gather(builder, (struct range){start, min_u64(start + PART_NODES, builder->gathered.end)});
        return;
    }
    const uint32_t *parents = builder->shapes->tree->parents;
    for (uint32_t node = builder->placed.start, end = builder->placed.end; node < end; node++) {
        if (node + PREFETCH_STEP < end)
            prefetch(builder->by_position + (parents[node + PREFETCH_STEP] & ~TREE_TOP));
        if (is_needed(builder, node))
            place_node(builder, node, *sighting_at(builder, node));
    }
}

void shapes_init(struct shapes *shapes, const struct inspection *inspection,
                 const struct object_tree *tree, const uint64_t *counted)
{
    *shapes = (struct shapes){.inspection = inspection, .tree = tree};
    inspection_announce(inspection, "Grouping the paths");
    find_root_steps(shapes);
    AUTO(free) uint64_t *needed = counted ? find_needed(tree, counted) : NULL;
    AUTO(free) uint32_t *by_position = NEW_ARRAY(uint32_t, tree->count);
    AUTO(free)
    struct step_sighting *batches =
        NEW_ARRAY(struct step_sighting, min_u64(tree->count, UINT64_C(2) * BATCH_NODES));
    struct shape_builder builder = {shapes, inspection->snapshot, counted,
                                    needed, by_position,          .batches = batches};
    while (builder.placed.end < tree->count) {
        uint64_t next = builder.gathered.end;
        builder.placed = builder.gathered;
        builder.gathered = (struct range){next, min_u64(next + BATCH_NODES, tree->count)};
        size_t parts = 1 + (range_size(builder.gathered) + PART_NODES - 1) / PART_NODES;
        if (tree->count > PART_NODES)
            parallel_for(parts, do_part, &builder);
        for (size_t i = 0; tree->count <= PART_NODES && i < parts; i++)
            do_part(&builder, i);
    }
    map_deinit(&builder.moves);
    map_deinit(&builder.children);
}

void shapes_deinit(struct shapes *shapes)
{
    path_shape_vector_deinit(&shapes->all);
    loop_vector_deinit(&shapes->loops);
    free(TAKE(shapes->root_steps));
}
