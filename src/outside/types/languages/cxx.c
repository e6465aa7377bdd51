/* Smart pointers, and the classes that hold their values within themselves. */
#include "types/languages/cxx.h"

#include "types/guess.h"
#include "types/languages/storage.h"
#include "types/pointers.h"
#include "types/vtables.h"

enum {
    GNU_FUNCTION_BUFFER_BYTES = 16
};

const char *cxx_standard_name(struct type *type)
{
    static const char *const namespaces[] = {
        "std::__1::",       "std::__cxx11::", "std::__cxx1998::__cxx11::",
        "std::__cxx1998::", "std::",          "__gnu_cxx::"};
    const char *name = type_name(type);
    for (size_t i = 0; i < ARRAY_COUNT(namespaces); i++)
        if (starts_with(name, namespaces[i]))
            return name + strlen(namespaces[i]);
    return NULL;
}

/* gcc calls the capture of `x` `__x`. */
const char *cxx_member_name(struct type *owner, const char *name)
{
    const char *class = dwarf_diename(&owner->die);
    bool is_closure = !class || starts_with(class, "<lambda");
    return is_closure && starts_with(name, "__") && !cxx_standard_name(owner) ? name + 2 : name;
}

static void own_array(struct walk *walk, struct pointer pointer, struct type *element)
{
    uint32_t object = edge_object(*pointer.edge);
    struct range extent = guess_counted_array(walk, object, element, pointer.offset);
    if (!extent.end)
        extent = (struct range){pointer.offset, walk_size(walk, object)};
    if (walk_claim(walk, object, storage_array_view(walk, element, ROLE_BUFFER), extent,
                   pointer.is_local))
        walk_label_owner(walk, pointer.edge, pointer.label, pointer.text);
}

/* The first argument of a smart pointer's template, which is kept as the slot's details. */
static void own_value(struct walk *walk, const struct slot *slot, struct pointer pointer)
{
    pointer.type = (struct type *)slot->details;
    if (pointer.hold == HOLD_OWNER && pointer.type && pointer.type->kind == TYPE_ARRAY)
        own_array(walk, pointer, type_target(pointer.type));
    else
        pointers_follow(walk, pointer);
}

static struct slot *add_smart_pointer(struct value_place place, follow_function *follow)
{
    struct slot *slot = pointers_add(place, follow);
    slot->details = type_argument(place.type, 0);
    return slot;
}

static void follow_unique(struct walk *walk, struct slot *slot, struct spot spot)
{
    uint32_t edge = spot_edge(spot, slot->fields[0]);
    if (edge == NO_INDEX)
        return;
    struct pointer pointer = pointer_at(walk, slot, spot.source, edge);
    pointer.hold = HOLD_OWNER;
    own_value(walk, slot, pointer);
}

/* A deleter that has a state comes first in libstdc++, and last in libc++. */
static void add_unique(struct value_place place)
{
    uint64_t field = cxx_is_llvm(place.type) ? 0 : place.type->bytes - 8;
    add_smart_pointer(place, follow_unique)->fields[0] = field;
}

/* Counts that make_shared did not put beside the value are a block that points to it. */
static void own_counts(struct walk *walk, struct slot *slot, struct spot spot, uint32_t value)
{
    uint32_t edge = spot_edge(spot, 8);
    struct edge_source counts = walk_source(walk, edge_object(spot.source->edges[edge]));
    for (uint32_t i = 0; i < counts.count; i++) {
        if (edge_object(counts.edges[i]) != value)
            continue;
        if (!slot->view)
            slot->view = storage_view(walk, slot->type, ROLE_NODE, "counts");
        if (storage_own(walk, slot, spot, 8, slot->view, (struct range){0}) != NO_INDEX)
            walk_label_owner(walk, &counts.edges[i], &counts.labels[i], TEXT_NOTHING);
        return;
    }
}

/* A shared or weak pointer is the address of the value, and then that of the counts. */
static void follow_shared(struct walk *walk, struct slot *slot, struct spot spot)
{
    const struct edge_source *source = spot.source;
    uint32_t value = spot_edge(spot, 0), counts = spot_edge(spot, 8);
    if (value == NO_INDEX)
        return;
    struct pointer pointer = pointer_at(walk, slot, source, value);
    pointer.hold = counts == NO_INDEX ? HOLD_PLAIN : HOLD_OWNER;
    own_value(walk, slot, pointer);
    if (counts == NO_INDEX || !*pointer.label)
        return;
    if (edge_object(source->edges[counts]) == edge_object(*pointer.edge))
        source->labels[counts] = slot->text;
    else
        own_counts(walk, slot, spot, edge_object(*pointer.edge));
}

static void add_shared(struct value_place place)
{
    add_smart_pointer(place, follow_shared);
}

/* It holds the block of the counts. The value may be in that block too, alive or not. */
static void follow_weak(struct walk *walk, struct slot *slot, struct spot spot)
{
    uint32_t counts = spot_edge(spot, 8), value = spot_edge(spot, 0);
    if (counts == NO_INDEX)
        return;
    struct pointer pointer = pointer_at(walk, slot, spot.source, counts);
    uint32_t object = edge_object(*pointer.edge);
    uint32_t owners = target_word(walk->program.target, walk->graph->addresses.items[object] + 8);
    if (owners + cxx_is_llvm(slot->type) != 0 && value != NO_INDEX &&
        edge_object(spot.source->edges[value]) == object) {
        pointer.type = (struct type *)slot->details;
        pointer.offset = walk_edge_offset(walk, spot.source, value);
        pointer.text = slot->fields[0];
    }
    pointer.hold = HOLD_WEAK;
    pointers_follow(walk, pointer);
}

static void add_weak(struct value_place place)
{
    uint32_t locked = place_named(place, "lock()").text;
    add_smart_pointer(place, follow_weak)->fields[0] = locked;
}

/* The block of make_shared, when only its vtable tells what it is. libc++ counts owners from -1. */
static void add_shared_block(struct value_place place)
{
    struct member value = cxx_field(place.type, "_M_storage", "__storage_");
    uint64_t one_owner = !cxx_is_llvm(place.type);
    value.type = value.type ? type_argument(place.type, 0) : NULL;
    shape_add_if(place, 8, 4, (struct range){one_owner, INT32_MAX}, place_part(place, value));
}

static void add_optional(struct value_place place)
{
    struct member engaged = cxx_field(place.type, "_M_engaged", "__engaged_");
    struct member value = {.type = type_argument(place.type, 0)};
    if (engaged.type)
        shape_add_if(place, engaged.offset, 1, (struct range){1, 2},
                     place_part(place_named(place, "value()"), value));
}

static struct value_place place_numbered(struct value_place place, unsigned index)
{
    AUTO(free) char *name = memory_format("get<%u>()", index);
    return place_named(place, name);
}

/* The alternatives are a chain of unions, each of one alternative and the rest. */
static void add_variant(struct value_place place)
{
    struct member index = cxx_field(place.type, "_M_index", "__index");
    struct member rest = cxx_field(place.type, "_M_u", "__data");
    bool is_llvm = cxx_is_llvm(place.type);
    for (unsigned i = 0; index.type && rest.type && i < UINT8_MAX; i++) {
        struct type *first = type_field(rest.type, is_llvm ? "__head" : "_M_first").type;
        struct member value = {.type = type_argument(first, 0), .offset = rest.offset};
        shape_add_if(place, index.offset, index.type->bytes, range_at(i, 1),
                     place_part(place_numbered(place, i), value));
        rest.type = type_field(rest.type, is_llvm ? "__tail" : "_M_rest").type;
    }
}

/* Each element is in a base class of its own, whose first argument is its index. */
static void add_tuple(struct value_place place)
{
    const char *name = cxx_standard_name(place.type);
    if (!name || place.depth > DEEPEST_NESTING)
        return;
    bool is_leaf = starts_with(name, "_Head_base<") || starts_with(name, "__tuple_leaf<");
    VECTOR_EACH (member, type_members(place.type)) {
        if (is_leaf)
            shape_add(place_part(place_numbered(place, strtoul(strchr(name, '<') + 1, NULL, 10)),
                                 *member));
        else
            add_tuple(place_part(place, *member));
    }
}

/* A closure that has a destructor, or holds what has one. */
static bool needs_destruction(struct type *type, unsigned depth)
{
    if (type->kind == TYPE_ARRAY)
        type = type_target(type);
    if (type->kind != TYPE_STRUCT || depth == DEEPEST_NESTING)
        return false;
    DIE_EACH_CHILD (child, &type->die)
        if (dwarf_tag(&child) == DW_TAG_subprogram &&
            starts_with(dwarf_diename(&child) ?: "", "~") &&
            !dwarf_hasattr(&child, DW_AT_defaulted) && !dwarf_hasattr(&child, DW_AT_artificial))
            return true;
    return VECTOR_ANY(member, type_members(type), needs_destruction(member->type, depth + 1));
}

/* The callable of a std::function is at @offset within the block that @field points to. */
static void own_callable(struct walk *walk, struct slot *slot, struct spot spot, uint64_t field,
                         struct member callable)
{
    uint32_t edge = spot_edge(spot, field);
    if (edge == NO_INDEX)
        return;
    struct pointer pointer = pointer_at(walk, slot, spot.source, edge);
    pointer.type = callable.type;
    pointer.offset += callable.offset;
    pointer.hold = HOLD_OWNER;
    pointer.has_arrow = false;
    pointers_follow(walk, pointer);
}

/* The manager is a function of a class that has the callable's type as its last argument. */
static void follow_gnu_function(struct walk *walk, struct slot *slot, struct spot spot)
{
    uint64_t manager;
    if (!spot_word(walk, spot, GNU_FUNCTION_BUFFER_BYTES, &manager))
        return;
    struct type *handler = vtables_function_class(walk, manager);
    struct type *callable = type_argument(handler, 1) ?: type_argument(handler, 0);
    if (!callable)
        return;
    if (callable->bytes > GNU_FUNCTION_BUFFER_BYTES || needs_destruction(callable, 0))
        own_callable(walk, slot, spot, 0, (struct member){.type = callable});
    else
        walk_shape(walk, spot.source, shape_of(walk, callable, slot->text), spot.at);
}

/* It points to an object with a vtable and then the callable, in its own buffer or in a block. */
static void follow_llvm_function(struct walk *walk, struct slot *slot, struct spot spot)
{
    uint64_t object;
    if (!spot_word(walk, spot, slot->fields[0], &object))
        return;
    const struct dynamic_type *holder =
        vtables_class(walk, target_word(walk->program.target, object));
    struct member callable = {.type = holder ? type_argument(holder->type, 0) : NULL};
    if (!callable.type)
        return;
    callable.offset = max_u64(type_alignment(callable.type), 8);
    if (object == spot.source->address + spot.at)
        walk_shape(walk, spot.source, shape_of(walk, callable.type, slot->text),
                   spot.at + callable.offset);
    else
        own_callable(walk, slot, spot, slot->fields[0], callable);
}

static void add_function(struct value_place place)
{
    struct member buffer = type_field(place.type, "__buf_");
    if (!cxx_is_llvm(place.type))
        shape_add_slot(place, follow_gnu_function);
    else if (buffer.type)
        shape_add_slot(place, follow_llvm_function)->fields[0] = buffer.type->bytes;
}

static void add_atomic(struct value_place place)
{
    shape_add(place_part(place, (struct member){.type = type_argument(place.type, 0)}));
}

static void add_view(struct value_place place)
{
    struct member data = cxx_field(place.type, "_M_str", "__data");
    shape_add(place_part(place, data.type ? data : cxx_field(place.type, "_M_ptr", "__data_")));
}

static const struct cxx_class wrappers[] = {
    {"unique_ptr<", .add = add_unique},
    {"shared_ptr<", .add = add_shared},
    {"__shared_ptr<", .add = add_shared},
    {"weak_ptr<", .add = add_weak},
    {"_Sp_counted_ptr_inplace<", .add = add_shared_block},
    {"__shared_ptr_emplace<", .add = add_shared_block},
    {"optional<", .add = add_optional},
    {"variant<", .add = add_variant},
    {"tuple<", .add = add_tuple},
    {"function<", .add = add_function},
    {"array<", NULL, "_M_elems", "__elems_"},
    {"queue<", NULL, "c", "c"},
    {"stack<", NULL, "c", "c"},
    {"priority_queue<", NULL, "c", "c"},
    {"atomic<", .add = add_atomic},
    {"reference_wrapper<", NULL, "_M_data", "__f_"},
    {"basic_string_view<", .add = add_view},
    {"span<", .add = add_view},
    {0},
};

static bool add_listed(struct value_place place, const char *name, const struct cxx_class *class)
{
    while (class->name && !starts_with(name, class->name))
        class ++;
    /* A class that is nested in a listed one starts with the same name. */
    if (!class->name || !starts_with(dwarf_diename(&place.type->die) ?: "", class->name))
        return false;
    if (class->add)
        class->add(place);
    else
        shape_add(place_part(place, cxx_field(place.type, class->gnu_field, class->llvm_field)));
    return true;
}

/* An iterator owns nothing, and a path through it would end in the labels of the container. */
static bool is_iterator(struct type *type)
{
    const char *name = dwarf_diename(&type->die) ?: "";
    return memmem(name, strcspn(name, "<"), "_iter", strlen("_iter"));
}

bool cxx_add(struct value_place place)
{
    const char *name = cxx_standard_name(place.type);
    return name && (add_listed(place, name, cxx_containers) || add_listed(place, name, wrappers) ||
                    is_iterator(place.type));
}
