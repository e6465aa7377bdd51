#include "analysis/graph/holder_tree.h"

#include "base/bits.h"

enum {
    MOST_BRIDGE_STEPS = 16,
    MOST_BRIDGE_NODES = 1000
};

static bool lacks_step(const struct shapes *shapes, const struct path_shape *shape)
{
    return shape->depth && shape->step == STEP_INDIRECT &&
           !snapshot_is_closure(shapes->inspection->snapshot, shape->example);
}

/* Appends the steps of the path to @node that follow the object @from, or all of them for NO_INDEX.
 * Steps that repeat are written once. False if that would be long. */
static bool append_bridge(const struct shapes *paths, struct buffer *out, uint32_t node,
                          uint32_t from)
{
    const struct object_tree *tree = paths->tree;
    uint32_t steps[MOST_BRIDGE_STEPS], count = 0;
    for (uint32_t walked = 0;; node = tree->parents[node]) {
        if (node & TREE_TOP ? from == NO_INDEX : tree->objects[node] == from)
            break;
        if (node & TREE_TOP || count == MOST_BRIDGE_STEPS || ++walked > MOST_BRIDGE_NODES)
            return false;
        steps[count] = shapes_step_at(paths, node);
        count += !count || steps[count] != steps[count - 1];
        if (steps[count - 1] == STEP_FROM_CLOSURE)
            return false;
    }
    while (count)
        step_append_pointer(paths->inspection->recording, out, steps[--count]);
    return true;
}

/* Where a dominator has no pointer to what it retains, as from a hash table to its nodes, the
 * shortest path between them says how the program would get there. */
static void bridge_gaps(struct shapes *shapes)
{
    const struct inspection *inspection = shapes->inspection;
    const struct dominators *dominators = &inspection->dominators;
    AUTO(free) uint64_t *examples = bits_create(heap_graph_count(&inspection->snapshot->graph));
    SCOPED(map_deinit) struct map by_example = {0};
    VECTOR_EACH (shape, &shapes->all) {
        if (!lacks_step(shapes, shape))
            continue;
        uint32_t above = shape - shapes->all.items;
        while (shapes->all.items[above].depth)
            above = shapes->all.items[above].parent;
        if (dominators->holders.items[shapes->all.items[above].step].rank != RANK_LOST) {
            bits_add(examples, shape->example);
            map_intern(&by_example, shape->example, 0, shape - shapes->all.items);
        }
    }
    if (!by_example.count)
        return;
    const struct owners *owners = inspection_owners(inspection);
    const struct object_tree *found = &owners->paths.tree;
    struct shapes paths = {inspection, found, .root_steps = shapes->root_steps};
    SCOPED(buffer_deinit) struct buffer text = {0};
    for (uint32_t node = 0; node < owners_rooted_count(owners); node++, text.count = 0) {
        uint32_t object = found->objects[node];
        if (!bits_has(examples, object))
            continue;
        uint32_t above = dominators->tree.parents[dominators->positions[object]];
        if (append_bridge(&paths, &text, node,
                          above & TREE_TOP ? NO_INDEX : dominators->tree.objects[above]))
            shapes->all.items[map_find(&by_example, object, 0)].step =
                strings_intern(&inspection->recording->strings, buffer_text(&text));
    }
}

/* A shape is a row, except that blocks known only by their sizes share one if they come by the same
 * step and retain nothing. */
static void make_rows(struct holder_tree *tree)
{
    const struct path_shape_vector *shapes = &tree->shapes.all;
    AUTO(free) bool *is_parent = NEW_ARRAY(bool, shapes->count);
    AUTO(free) uint32_t *rows = NEW_ARRAY(uint32_t, shapes->count);
    SCOPED(map_deinit) struct map leaves = {0};
    VECTOR_EACH (shape, shapes)
        if (shape->parent != NO_INDEX)
            is_parent[shape->parent] = true;
    for (uint32_t i = 0; i < shapes->count; i++) {
        const struct path_shape *shape = &shapes->items[i];
        uint32_t parent = shape->parent == NO_INDEX ? NO_INDEX : rows[shape->parent];
        rows[i] = tree->rows.count;
        if (!is_parent[i] && shape->first_loop == NO_INDEX &&
            class_kind(shape->class) == CLASS_SIZE)
            rows[i] = map_intern(&leaves, (uint64_t)parent << 32 | shape->step,
                                 shape->class >> CLASS_SIZE_BITS, rows[i]);
        if (rows[i] == tree->rows.count)
            holder_row_vector_push(&tree->rows,
                                   (struct holder_row){i, parent, .least_bytes = UINT64_MAX});
        struct holder_row *row = &tree->rows.items[rows[i]];
        amount_add(&row->own, shape->amount);
        row->least_bytes = min_u64(row->least_bytes, shape->least_bytes);
        row->most_bytes = max_u64(row->most_bytes, shape->most_bytes);
    }
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct holder_row *rows = context;
    const struct holder_row *a = &rows[*(const uint32_t *)left];
    const struct holder_row *b = &rows[*(const uint32_t *)right];
    return compare_u64((uint32_t)(a->parent + 1), (uint32_t)(b->parent + 1))
               ?: compare_u64(b->whole.bytes, a->whole.bytes)
               ?: compare_u64(a->shape, b->shape);
}

static void arrange_rows(struct holder_tree *tree)
{
    make_rows(tree);
    struct holder_row *rows = tree->rows.items;
    tree->order = NEW_ARRAY(uint32_t, tree->rows.count);
    for (uint32_t i = tree->rows.count; i--;) {
        tree->order[i] = i;
        amount_add(&rows[i].whole, rows[i].own);
        amount_add(rows[i].parent == NO_INDEX ? &tree->total : &rows[rows[i].parent].whole,
                   rows[i].whole);
    }
    qsort_r(tree->order, tree->rows.count, sizeof *tree->order, compare_rows, rows);
    for (uint32_t i = 0; i < tree->rows.count; i++) {
        uint32_t parent = rows[tree->order[i]].parent;
        if (parent == NO_INDEX)
            tree->holder_count++;
        else if (rows[parent].child_count++ == 0)
            rows[parent].first_child = i;
    }
}

void holder_tree_init(struct holder_tree *tree, const struct inspection *inspection,
                      const uint64_t *counted)
{
    *tree = (struct holder_tree){.holders = &inspection->dominators.holders};
    shapes_init(&tree->shapes, inspection, &inspection->dominators.tree, counted);
    bridge_gaps(&tree->shapes);
    arrange_rows(tree);
}

void holder_tree_init_owned(struct holder_tree *tree, const struct inspection *inspection,
                            const uint64_t *counted)
{
    const struct owners *owners = inspection_sharing_owners(inspection);
    const struct u64_vector *sizes = &inspection->snapshot->graph.sizes;
    *tree = (struct holder_tree){.holders = &owners->all,
                                 .retained = NEW_ARRAY(struct amount, owners->all.count)};
    shapes_init(&tree->shapes, inspection, &owners->paths.tree, counted);
    arrange_rows(tree);
    for (uint32_t object = 0; object < sizes->count; object++)
        if (owners_retains(owners, object) && (!counted || bits_has(counted, object)))
            amount_add(&tree->retained[owners_of(owners, object)],
                       (struct amount){sizes->items[object], 1});
}

void holder_tree_deinit(struct holder_tree *tree)
{
    free(TAKE(tree->retained));
    shapes_deinit(&tree->shapes);
    holder_row_vector_deinit(&tree->rows);
    free(TAKE(tree->order));
}

const char *holder_name(const struct holder_tree *tree, const struct holder *holder)
{
    return recording_text(tree->shapes.inspection->recording, holder->name) ?: "(unknown)";
}

bool holder_row_has_step(const struct holder_tree *tree, const struct holder_row *row)
{
    const struct path_shape *shape = holder_row_shape(tree, row);
    return shape->step != STEP_FROM_CLOSURE &&
           !(shape->step == STEP_INDIRECT && shape->depth == 1) &&
           !snapshot_is_closure(tree->shapes.inspection->snapshot, shape->example);
}

const struct holder_row *holder_row_joined(struct path_writer *writer,
                                           const struct holder_tree *tree,
                                           const struct holder_row *row)
{
    const struct holder *holder = holder_of_row(tree, row);
    if (row->child_count != 1 || holder->sharer_count)
        return NULL;
    const struct holder_row *only = holder_row_at(tree, row->first_child);
    if (snapshot_is_closure(tree->shapes.inspection->snapshot,
                            holder_row_shape(tree, only)->example))
        return NULL;
    SCOPED(buffer_deinit) struct buffer path = {0};
    path_append(writer, &path, only->shape, 1);
    const char *name = holder_name(tree, holder);
    return starts_with(buffer_text(&path), name) ? only : NULL;
}
