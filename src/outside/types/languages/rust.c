/* rustc orders fields as it likes, so each is looked up by name. */
#include "types/languages/rust.h"

#include <ctype.h>

#include "types/languages/rust_async.h"
#include "types/languages/storage.h"
#include "types/languages/tokio.h"

enum {
    EMPTY_BUCKET_BIT = 0x80,
    TALLEST_BTREE = 64,
    FIRST_VERSION_WITH_ONCE_DONE_AT_ZERO = 90,
};

bool rust_is_library(struct type *type)
{
    return starts_with_any(type_name(type),
                           WORDS("std::", "core::", "alloc::", "hashbrown::", "once_cell::",
                                 "lazy_static::", "lock_api::", "tokio::"));
}

const char *rust_member_name(struct type *owner, const char *name)
{
    if (rust_is_library(owner) || rust_async_is_future(owner))
        return NULL;
    if (strcmp(name, "__awaitee") == 0)
        return "await";
    if (starts_with(name, "_ref__"))
        return name + strlen("_ref__");
    return starts_with(name, "__") && isdigit((unsigned char)name[2]) ? name + 2 : name;
}

static void follow_vec(struct walk *walk, struct slot *slot, struct spot spot)
{
    uint64_t length;
    if (walk_mark_if_moved(walk, spot, slot->fields[0]))
        return;
    if (!spot_word(walk, spot, slot->fields[1], &length))
        length = 0;
    storage_own_elements(walk, slot, spot, slot->fields[0], storage_buffer_view(walk, slot),
                         length);
}

static void add_vec(struct value_place place)
{
    shape_add_with_fields(place, follow_vec, WORDS("pointer", "len"));
}

/* The elements run from the head to the end of the buffer, and on from its start. */
static void follow_deque(struct walk *walk, struct slot *slot, struct spot spot)
{
    uint64_t head, length, capacity;
    const struct view *view = storage_buffer_view(walk, slot);
    if (walk_mark_if_moved(walk, spot, slot->fields[0]) ||
        !spot_word(walk, spot, slot->fields[1], &head) ||
        !spot_word(walk, spot, slot->fields[2], &length) ||
        !spot_word(walk, spot, slot->fields[3], &capacity) || head > capacity || length > capacity)
        return;
    uint64_t end = min_u64(head + length, capacity);
    uint32_t object = storage_own(walk, slot, spot, slot->fields[0], view,
                                  (struct range){head * view->stride, end * view->stride});
    struct range wrapped = {0, (head + length - end) * view->stride};
    if (object != NO_INDEX && wrapped.end)
        walk_extend(walk, object, view, wrapped);
}

static void add_deque(struct value_place place)
{
    shape_add_with_fields(place, follow_deque, WORDS("pointer", "head", "len", "cap"));
}

/* The extent starts at the control bytes, and is as long as there are buckets. The buckets lie
 * before the control bytes, in reverse. */
static void visit_table(struct walk *walk, const struct edge_source *source,
                        const struct view *view, struct range extent)
{
    for (uint32_t edge = 0; source_edge_at(source, edge) < extent.start;) {
        uint64_t bucket = (extent.start - 1 - source_edge_at(source, edge)) / view->stride, control;
        uint64_t end = extent.start - bucket * view->stride;
        if (extent.start + bucket < extent.end &&
            walk_read(walk, source, extent.start + bucket, 1, &control) &&
            !(control & EMPTY_BUCKET_BIT))
            walk_shape(walk, source, view->shape, end - view->stride);
        while (source_edge_at(source, edge) < end)
            edge++;
    }
}

static void list_buckets(struct walk *walk, const struct edge_source *source,
                         const struct view *view, struct range extent,
                         struct held_value_vector *out)
{
    const struct member *key = &view->shape->key, *value = &view->shape->value;
    for (uint64_t bucket = min_u64(range_size(extent), extent.start / view->stride); bucket > 0;
         bucket--) {
        uint64_t at = extent.start - bucket * view->stride, control;
        if (!walk_read(walk, source, extent.start + bucket - 1, 1, &control) ||
            control & EMPTY_BUCKET_BIT)
            continue;
        held_value_vector_push(
            out, value->type ? (struct held_value){"entry", view->scalar, at, 0}
                             : (struct held_value){"item", key->type, at + key->offset, 0});
    }
}

/* A set is a map to (). */
static struct member unless_unit(struct member value)
{
    return value.type && value.type->bytes ? value : (struct member){0};
}

static void follow_table(struct walk *walk, struct slot *slot, struct spot spot)
{
    if (!slot->view) {
        struct view *view = slot->view = storage_view(walk, slot->type, ROLE_BUFFER, "table");
        struct type *entry = type_argument(type_field(slot->type, "table").type, 0);
        if (entry && entry->bytes && !view->shape) {
            struct value_place start = shape_start(walk);
            storage_add_entry(start, type_field(entry, "__0"),
                              unless_unit(type_field(entry, "__1")));
            view->shape = start.shape;
            view->stride = entry->bytes;
            view->visit = visit_table;
            view->scalar = entry;
            view->list_values = start.shape->key.type ? list_buckets : NULL;
        }
    }
    uint64_t mask;
    if (!walk_mark_if_moved(walk, spot, slot->fields[0]) &&
        spot_word(walk, spot, slot->fields[1], &mask))
        storage_own(walk, slot, spot, slot->fields[0], slot->view, (struct range){0, mask + 1});
}

static void add_table(struct value_place place)
{
    shape_add_with_fields(place, follow_table, WORDS("ctrl", "bucket_mask"));
}

/* A node of a B-tree has arrays of keys and values, of which `len` are in use. One that is no leaf
 * goes on with its children. Its shape has a slot for each array, and its extent ends at its
 * height.
 */
static void visit_btree(struct walk *walk, const struct edge_source *source,
                        const struct view *view, struct range extent)
{
    uint64_t length;
    if (!walk_read(walk, source, view->shape->slots.items->fields[0], 2, &length))
        return;
    VECTOR_EACH (array, &view->shape->slots) {
        uint64_t bytes = min_u64(length * array->fields[1], array->bytes);
        walk_elements(walk, source, array->inner, array->fields[1], range_at(array->offset, bytes));
    }
    struct slot child = {.bytes = 8, .text = TEXT_NOTHING};
    for (uint64_t i = 0; extent.end && i <= length; i++) {
        uint64_t at = view->stride + 8 * i;
        storage_own(walk, &child, (struct spot){source, at, source_edge_from(source, at)}, 0, view,
                    (struct range){0, extent.end - 1});
    }
}

static void list_btree(struct walk *walk, const struct edge_source *source, const struct view *view,
                       struct range extent, struct held_value_vector *out)
{
    (void)extent;
    const struct slot_vector *arrays = &view->shape->slots;
    uint64_t length;
    if (!walk_read(walk, source, arrays->items->fields[0], 2, &length) || !length)
        return;
    VECTOR_EACH (array, arrays)
        held_value_vector_push(out, (struct held_value){array == arrays->items ? "keys" : "values",
                                                        (struct type *)array->details,
                                                        array->offset, length});
}

static void add_btree_array(struct value_place node, const char *name, struct type *element,
                            uint32_t text)
{
    struct member array = type_field(node.type, name);
    if (!array.type || !element)
        return;
    struct slot *slot = shape_add_slot(place_part(node, array), NULL);
    slot->inner = shape_of(node.walk, element, text);
    slot->fields[0] = type_field(node.type, "len").offset;
    slot->fields[1] = element->bytes;
    slot->details = element;
}

/* What the field @name, which is an Option, may hold. rustc gives an enum's arguments only to the
 * structs of its variants, which are nested in it. */
static struct type *optional_field(struct type *type, const char *name)
{
    struct type *option = type_field(type, name).type;
    if (!option)
        return NULL;
    DIE_EACH_CHILD (child, &option->die)
        if (dwarf_tag(&child) == DW_TAG_structure_type)
            return type_argument(program_type(type->program, option->module, child), 0);
    return NULL;
}

static struct view *btree_nodes(struct walk *walk, struct type *map)
{
    struct view *view = storage_view(walk, map, ROLE_NODE, "node");
    if (view->shape)
        return view;
    struct value_place node = shape_start(walk);
    view->shape = node.shape;
    node.type = type_argument(type_field(optional_field(map, "root"), "node").type, 0);
    struct type *value = unless_unit((struct member){.type = type_argument(node.type, 1)}).type;
    add_btree_array(node, "keys", type_argument(node.type, 0),
                    value ? strings_format(&walk->texts, ".keys()[i]") : TEXT_ELEMENT);
    add_btree_array(node, "vals", value, TEXT_VALUE);
    if (node.shape->slots.count) {
        view->stride = align_up(node.type->bytes, 8);
        view->visit = visit_btree;
        view->list_values = list_btree;
    }
    return view;
}

static void follow_btree(struct walk *walk, struct slot *slot, struct spot spot)
{
    uint64_t height;
    if (!slot->view)
        slot->view = btree_nodes(walk, slot->type);
    if (!walk_mark_if_moved(walk, spot, slot->fields[0]) &&
        spot_word(walk, spot, slot->fields[1], &height) && height < TALLEST_BTREE)
        storage_own(walk, slot, spot, slot->fields[0], slot->view, (struct range){0, height});
}

static void add_btree(struct value_place place)
{
    struct type *root = optional_field(place.type, "root");
    uint64_t offset = type_field(place.type, "root").offset;
    if (!root)
        return;
    struct slot *slot = shape_add_slot(place, follow_btree);
    slot->fields[0] = offset + type_field(root, "node").offset;
    slot->fields[1] = offset + type_field(root, "height").offset;
}

/* `head: Option<NonNull<Node<T>>>` leads to the type of a node. */
static struct view *list_nodes(struct walk *walk, struct type *list)
{
    struct view *view = storage_view(walk, list, ROLE_NODE, "node");
    struct type *type = type_argument(optional_field(list, "head"), 0);
    if (view->shape || !type)
        return view;
    struct value_place node = shape_start(walk);
    node.type = list;
    view->shape = node.shape;
    view->stride = type->bytes;
    storage_add_links(node, type_field(type, "next").offset, 1, list_nodes);
    storage_add_links(node, type_field(type, "prev").offset, 1, list_nodes);
    storage_add_entry(node, type_field(type, "element"), (struct member){0});
    return view;
}

static void add_list(struct value_place place)
{
    storage_add_links(place, type_field(place.type, "head").offset, 1, list_nodes);
    storage_add_links(place, type_field(place.type, "tail").offset, 1, list_nodes);
}

/* The states in which a `Once` has run. */
static struct range once_done(struct type *type)
{
    static const char mark[] = "rustc version 1.";
    Dwarf_Die root;
    Dwarf_Attribute attribute;
    const char *producer = dwarf_formstring(
        dwarf_attr(dwarf_diecu(&type->die, &root, NULL, NULL), DW_AT_producer, &attribute));
    const char *version = producer ? strstr(producer, mark) : NULL;
    if (version && strtoul(version + strlen(mark), NULL, 10) < FIRST_VERSION_WITH_ONCE_DONE_AT_ZERO)
        return (struct range){3, 5};
    return (struct range){0, 1};
}

static void add_once(struct value_place place)
{
    struct member once = type_field(place.type, "once"), value = {0};
    VECTOR_EACH (member, type_members(place.type))
        if (member->type != once.type && member->type->bytes)
            value = (struct member){.type = type_argument(place.type, 0), .offset = member->offset};
    if (once.type)
        shape_add_if(place, once.offset, 4, once_done(place.type), place_part(place, value));
}

/* Static storage is zeros until its value is made, so it needs no test. */
static void add_lazy_static(struct value_place place)
{
    VECTOR_EACH (member, type_members(place.type)) {
        struct member part = *member;
        if (strstr(type_name(part.type), "MaybeUninit<"))
            part.type = type_argument(place.type, 0);
        shape_add(place_part(place, part));
    }
}

static const struct {
    const char *name;
    void (*add)(struct value_place place);
} standard_types[] = {
    {"alloc::vec::Vec<", add_vec},
    {"alloc::string::String", add_vec},
    {"alloc::collections::vec_deque::VecDeque<", add_deque},
    {"alloc::collections::linked_list::LinkedList<", add_list},
    {"alloc::collections::btree::map::BTreeMap<", add_btree},
    {"alloc::collections::btree::set::BTreeSet<", add_btree},
    {"std::collections::hash::map::HashMap<", add_table},
    {"std::collections::hash::set::HashSet<", add_table},
    {"hashbrown::map::HashMap<", add_table},
    {"std::sync::once_lock::OnceLock<", add_once},
    {"std::sync::lazy_lock::LazyLock<", add_once},
    {"std::sys::thread_local::native::lazy::Storage<", add_lazy_static},
    {"lazy_static::lazy::Lazy<", add_lazy_static},
};

bool rust_add(struct value_place place)
{
    const char *name = type_name(place.type);
    if (rust_add_pointer(place) || tokio_add(place))
        return true;
    for (size_t i = 0; i < ARRAY_COUNT(standard_types); i++) {
        if (starts_with(name, standard_types[i].name)) {
            standard_types[i].add(place);
            return true;
        }
    }
    return false;
}
