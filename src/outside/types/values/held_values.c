#include "types/values/held_values.h"

#include "types/shape.h"
#include "types/values/describer.h"

static int compare_claims(const void *left, const void *right)
{
    const struct visit *a = left, *b = right;
    return compare_u64(a->object, b->object) ?: compare_u64(a->extent.start, b->extent.start);
}

DEFINE_ORDER(compare_parts, struct data_part, address)

static void list_entry(const struct type_shape *node, struct held_value_vector *out)
{
    held_value_vector_push(out, (struct held_value){node->value.type ? "key" : NULL, node->key.type,
                                                    node->key.offset, 0});
    if (node->value.type)
        held_value_vector_push(
            out, (struct held_value){"value", node->value.type, node->value.offset, 0});
}

struct part_maker {
    struct walk *walk;
    struct describer describer;
    struct held_value_vector held;
};

static void add_part(struct part_maker *maker, uint32_t object, const char *name, uint32_t type,
                     struct range extent)
{
    extent.end = min_u64(extent.end, walk_size(maker->walk, object));
    if (extent.start > extent.end || extent.start == walk_size(maker->walk, object))
        return;
    data_part_vector_push(
        &maker->describer.snapshot->data_parts,
        (struct data_part){maker->walk->graph->addresses.items[object] + extent.start,
                           range_size(extent), strings_intern(maker->describer.strings, name),
                           type});
}

/* What follows the value is shown as bytes, unless malloc's rounding explains it. The characters of
 * a Python string follow its struct. */
static void add_one_value(struct part_maker *maker, uint32_t object, const struct view *view)
{
    struct type *type = view->type;
    uint64_t size = walk_size(maker->walk, object), end = view->offset + type->bytes;
    bool is_open = shape_is_open(type);
    add_part(maker, object, NULL, describer_type(&maker->describer, type),
             (struct range){view->offset, is_open ? size : end});
    if (!is_open && (!walk_fits(maker->walk, size, end) ||
                     (type->alias && strcmp(type->alias, "PyASCIIObject") == 0)))
        add_part(maker, object, "rest", describer_form(&maker->describer, DATA_BYTES),
                 (struct range){end, size});
}

static void add_claim(struct part_maker *maker, const struct visit *claim)
{
    struct describer *describer = &maker->describer;
    const struct view *view = maker->walk->views.items[claim->view];
    struct edge_source source = walk_source(maker->walk, claim->object);
    maker->held.count = 0;
    if (view->list_values)
        view->list_values(maker->walk, &source, view, claim->extent, &maker->held);
    else if (view->type)
        add_one_value(maker, claim->object, view);
    else if (view->element)
        add_part(maker, claim->object, NULL, describer_array(describer, view->element),
                 claim->extent);
    else if (view->is_text)
        add_part(maker, claim->object, NULL, describer_form(describer, DATA_TEXT), claim->extent);
    else if (view->scalar)
        held_value_vector_push(&maker->held,
                               (struct held_value){NULL, view->scalar, claim->extent.start, 0});
    else if (view->shape && view->shape->key.type)
        list_entry(view->shape, &maker->held);
    VECTOR_EACH (value, &maker->held)
        add_part(maker, claim->object, value->name,
                 (value->count ? describer_array : describer_type)(describer, value->type),
                 range_at(value->offset, max_u64(value->count, 1) * value->type->bytes));
}

/* An object has two claims if it is a ring whose elements wrap around. */
void held_values_export(struct walk *walk, struct snapshot *snapshot, struct strings *strings)
{
    struct part_maker maker = {walk, {.snapshot = snapshot, .strings = strings}, {0}};
    VECTOR_KEEP(claim, &walk->claims, walk->object_views[claim->object] == claim->view);
    VECTOR_SORT(&walk->claims, compare_claims);
    struct data_part_vector *parts = &snapshot->data_parts;
    VECTOR_EACH (claim, &walk->claims)
        if (claim == walk->claims.items || compare_claims(claim - 1, claim))
            add_claim(&maker, claim);
    if (VECTOR_ANY(part, parts, part > parts->items && part->address < part[-1].address))
        VECTOR_SORT(parts, compare_parts);
    held_value_vector_deinit(&maker.held);
    map_deinit(&maker.describer.numbers);
}
