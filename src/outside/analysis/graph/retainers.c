#include "analysis/graph/retainers.h"

#include <string.h>

#include "analysis/sites/function_name.h"
#include "base/bits.h"

enum {
    /* A path that goes round its loops for no more steps than this is written out. */
    MOST_UNROLLED_STEPS = 3,
    HALF_EXAMPLE = MOST_EXAMPLE_STEPS / 2
};

/* Of the path to @position, counted in objects. It stops counting above @most. */
static uint32_t length_of(const struct object_tree *tree, uint32_t position, uint32_t most)
{
    uint32_t length = 1;
    for (; length <= most && !(tree->parents[position] & TREE_TOP); length++)
        position = tree->parents[position];
    return length;
}

static void append_literally(const struct shapes *shapes, struct buffer *out, uint32_t position)
{
    uint32_t parent = shapes->tree->parents[position];
    if (!(parent & TREE_TOP)) {
        append_literally(shapes, out, parent);
        if (object_is_in_own_box(shapes->inspection, shapes->tree->objects[parent],
                                 shapes->tree->objects[position]))
            return;
    }
    step_append(shapes->inspection, out, shapes_step_at(shapes, position),
                shapes->tree->objects[position], parent & TREE_TOP);
}

/* Whether the objects of the shape all lie at the end of one short sequence of steps. */
static bool is_literal(struct retainers *retainers, struct path_writer *writer, uint32_t index)
{
    const struct path_shape *shape = &retainers->shapes.all.items[index];
    const struct shortest_paths *paths = &retainers->paths;
    uint32_t most = shape->depth + MOST_UNROLLED_STEPS;
    uint32_t length = length_of(&paths->tree, shape->last, most);
    return length <= most && length_of(&paths->tree, shape->first, most) == length &&
           (shape->amount.blocks == 1 ||
            (path_is_linear(writer, index) && shortest_paths_grade(paths, shape->first) ==
                                                  shortest_paths_grade(paths, shape->last)));
}

static int compare_retainers(const void *left, const void *right)
{
    const struct retainer *a = left, *b = right;
    return compare_u64(b->amount.bytes, a->amount.bytes) ?: strcmp(a->text, b->text);
}

/* Shapes that read the same are one retainer. They are written out only if they stand alone. */
static void list_retainers(struct retainers *retainers)
{
    SCOPED(path_writer_deinit) struct path_writer writer = {.shapes = &retainers->shapes};
    SCOPED(strings_deinit) struct strings folded = {0};
    SCOPED(buffer_deinit) struct buffer text = {0};
    const struct path_shape_vector *shapes = &retainers->shapes.all;
    AUTO(free) uint32_t *numbers = NEW_ARRAY(uint32_t, shapes->count);
    AUTO(free) uint32_t *uses = NEW_ARRAY(uint32_t, shapes->count + 1); /* by number */
    for (uint32_t i = 0; i < shapes->count; i++) {
        text.count = 0;
        if (shapes->items[i].amount.blocks)
            path_append(&writer, &text, i, 1);
        numbers[i] = strings_intern(&folded, buffer_text(&text));
        uses[numbers[i]]++;
    }
    for (uint32_t i = 0; i < shapes->count; i++) {
        const struct path_shape *shape = &shapes->items[i];
        if (!shape->amount.blocks)
            continue;
        if (shortest_paths_grade(&retainers->paths, shape->first) == PATH_IGNORED) {
            amount_add(&retainers->ignored, shape->amount);
            continue;
        }
        text.count = 0;
        if (uses[numbers[i]] == 1 && is_literal(retainers, &writer, i))
            append_literally(&retainers->shapes, &text, shape->first);
        else
            buffer_format(&text, "%s", strings_get(&folded, numbers[i]));
        uint32_t number = strings_intern(&retainers->texts, buffer_text(&text));
        if (number > retainers->all.count)
            retainer_vector_push(
                &retainers->all,
                (struct retainer){strings_get(&retainers->texts, number), .example = shape->first});
        struct retainer *retainer = &retainers->all.items[number - 1];
        amount_add(&retainer->amount, shape->amount);
        if (shape->amount.blocks > retainer->like_example) {
            retainer->like_example = shape->amount.blocks;
            retainer->example = shape->first;
            retainer->grade = shortest_paths_grade(&retainers->paths, shape->first);
        }
    }
    VECTOR_SORT(&retainers->all, compare_retainers);
    VECTOR_EACH (retainer, &retainers->all)
        if (retainer->grade == PATH_LOST)
            retainer_vector_push(&retainers->lost, *retainer);
    VECTOR_KEEP(retainer, &retainers->all, retainer->grade != PATH_LOST);
}

void retainers_init(struct retainers *retainers, const struct inspection *inspection,
                    const struct selection *selection, struct path_ends starts)
{
    *retainers = (struct retainers){.matched = selection->amount,
                                    .unreached = selection->amount,
                                    .is_from_roots = !starts.roots && !starts.sources};
    if (retainers->is_from_roots) {
        retainers->order = inspection_owners(inspection)->order;
        retainers->paths = inspection_owners(inspection)->paths;
    } else {
        inspection_announce(inspection, "Finding the shortest paths");
        starts.targets = selection->objects;
        path_order_init(&retainers->order, inspection->snapshot, &inspection->recording->strings);
        shortest_paths_find(&retainers->order, starts, &retainers->paths);
    }
    shapes_init(&retainers->shapes, inspection, &retainers->paths.tree, selection->objects);
    list_retainers(retainers);
    VECTOR_EACH (retainer, &retainers->all) {
        retainers->unreached.bytes -= retainer->amount.bytes;
        retainers->unreached.blocks -= retainer->amount.blocks;
    }
}

void retainers_deinit(struct retainers *retainers)
{
    retainer_vector_deinit(&retainers->all);
    retainer_vector_deinit(&retainers->lost);
    if (!retainers->is_from_roots) {
        path_order_deinit(&retainers->order);
        shortest_paths_deinit(&retainers->paths);
    }
    shapes_deinit(&retainers->shapes);
    strings_deinit(&retainers->texts);
    free(retainers->depths);
    free(retainers->heads);
}

/* A head is where the first half of an example ends. */
static void find_heads(struct retainers *retainers)
{
    const struct object_tree *tree = &retainers->paths.tree;
    uint32_t *depths = retainers->depths = NEW_ARRAY(uint32_t, tree->count);
    uint32_t *heads = retainers->heads = NEW_ARRAY(uint32_t, tree->count);
    for (uint32_t node = 0; node < tree->count; node++) {
        uint32_t parent = tree->parents[node];
        depths[node] = parent & TREE_TOP ? 1 : depths[parent] + 1;
        heads[node] = depths[node] <= HALF_EXAMPLE ? node : heads[parent];
    }
}

struct example retainers_example(struct retainers *retainers, uint32_t position, bool is_whole)
{
    const struct object_tree *tree = &retainers->paths.tree;
    struct example example = {0};
    if (is_whole || length_of(tree, position, MOST_EXAMPLE_STEPS) <= MOST_EXAMPLE_STEPS) {
        route_append(&example.steps, tree, position);
        return example;
    }
    if (!retainers->depths)
        find_heads(retainers);
    example.skipped = retainers->depths[position] - MOST_EXAMPLE_STEPS;
    route_append(&example.steps, tree, retainers->heads[position]);
    route_step_vector_reserve(&example.steps, HALF_EXAMPLE);
    example.steps.count = MOST_EXAMPLE_STEPS;
    for (uint32_t i = MOST_EXAMPLE_STEPS; i-- > HALF_EXAMPLE; position = tree->parents[position])
        example.steps.items[i] = route_step_at(tree, position);
    return example;
}

void example_shorten(struct example *example)
{
    struct route_step_vector *steps = &example->steps;
    if (steps->count <= MOST_EXAMPLE_STEPS)
        return;
    example->skipped = steps->count - MOST_EXAMPLE_STEPS;
    memmove(steps->items + HALF_EXAMPLE, steps->items + HALF_EXAMPLE + example->skipped,
            HALF_EXAMPLE * sizeof *steps->items);
    steps->count = MOST_EXAMPLE_STEPS;
}

uint64_t *roots_named(const struct inspection *inspection, const char *name)
{
    const struct root_name_vector *names = &inspection->snapshot->root_names;
    uint64_t *chosen = NULL;
    for (size_t i = 0; i < names->count; i++) {
        const char *holder = recording_text(inspection->recording, names->items[i].holder);
        const char *text = recording_text(inspection->recording, names->items[i].text);
        if (!(holder && name_matches(holder, name)) && !(text && strcmp(text, name) == 0))
            continue;
        chosen = chosen ?: bits_create(names->count);
        bits_add(chosen, i);
    }
    return chosen;
}
