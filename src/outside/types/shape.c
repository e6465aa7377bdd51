#include "types/shape.h"

#include "types/guess.h"
#include "types/kin.h"
#include "types/languages/cpython.h"
#include "types/languages/cxx.h"
#include "types/languages/rust.h"
#include "types/languages/rust_async.h"
#include "types/pointers.h"
#include "types/variants.h"

enum {
    MOST_UNROLLED_SLOTS = 4 /* `child[2]` is quicker to follow as two pointers */
};

struct value_place shape_start(struct walk *walk)
{
    struct type_shape *shape = arena_allocate(&walk->arena, sizeof *shape);
    type_shape_vector_push(&walk->shapes, shape);
    return (struct value_place){walk, shape, .text = TEXT_NOTHING};
}

struct type_shape *shape_of(struct walk *walk, struct type *type, uint32_t text)
{
    uint32_t index = map_intern(&walk->shape_by_text, (uintptr_t)type, text, walk->shapes.count);
    if (index == walk->shapes.count) {
        struct value_place place = shape_start(walk);
        place.type = type;
        place.text = text;
        place.is_last = text == TEXT_ARROW || text == TEXT_NOTHING;
        place.is_named = !place.is_last;
        shape_add(place);
    }
    return walk->shapes.items[index];
}

struct slot *shape_add_slot(struct value_place place, follow_function *follow)
{
    struct slot slot = {follow, place.offset, place.type->bytes,
                        place.text == TEXT_ARROW ? TEXT_NOTHING : place.text, .type = place.type};
    size_t index = slot_vector_push(&place.shape->slots, slot);
    return &place.shape->slots.items[index];
}

struct slot *shape_add_with_fields(struct value_place place, follow_function *follow,
                                   const char *const *names)
{
    uint64_t offsets[ARRAY_COUNT(((struct slot *)0)->fields)] = {0};
    for (size_t i = 0; i < ARRAY_COUNT(offsets) && names[i]; i++) {
        struct member field = type_field(place.type, names[i]);
        if (!field.type)
            return NULL;
        offsets[i] = field.offset;
    }
    struct slot *slot = shape_add_slot(place, follow);
    memcpy(slot->fields, offsets, sizeof offsets);
    return slot;
}

struct value_place place_part(struct value_place place, struct member part)
{
    place.type = part.type;
    place.offset += part.offset;
    place.depth++;
    return place;
}

struct value_place place_named(struct value_place place, const char *name)
{
    place.text =
        strings_format(&place.walk->texts, "%s%s%s", strings_get(&place.walk->texts, place.text),
                       place.text == TEXT_ARROW ? "" : ".", name);
    return place;
}

bool shape_covers(const struct type_shape *shape, uint64_t offset)
{
    return VECTOR_ANY(slot, &shape->slots,
                      offset >= slot->offset && offset - slot->offset < slot->bytes);
}

/* Older C says `items[1]` where it means `items[]`. */
static bool is_flexible(const struct type *array)
{
    return array->dialect != DIALECT_RUST && array->count <= 1;
}

bool shape_is_open(struct type *type)
{
    for (unsigned depth = 0; depth < DEEPEST_NESTING && type->kind == TYPE_STRUCT; depth++) {
        const struct member_vector *members = type_members(type);
        if (!members->count)
            return false;
        type = members->items[members->count - 1].type;
    }
    return type->kind == TYPE_ARRAY && is_flexible(type);
}

/* The shape that @add gives the value alone, as if it started a block. */
static struct type_shape *separate_shape(struct value_place place, void (*add)(struct value_place))
{
    place.shape = shape_start(place.walk).shape;
    place.offset = 0;
    place.is_last = false;
    add(place);
    return place.shape;
}

static void follow_array(struct walk *walk, struct slot *slot, struct spot spot)
{
    uint64_t bytes =
        min_u64(slot->bytes, spot.source->bytes - min_u64(spot.at, spot.source->bytes));
    walk_elements(walk, spot.source, slot->inner, type_target(slot->type)->bytes,
                  range_at(spot.at, bytes));
}

struct type *shape_pointee_at(const struct type_shape *shape, uint64_t offset)
{
    const struct slot *found = VECTOR_FIND(
        slot, &shape->slots, offset >= slot->offset && offset - slot->offset < slot->bytes);
    if (found && found->follow == follow_array && type_target(found->type)->bytes)
        return shape_pointee_at(found->inner,
                                (offset - found->offset) % type_target(found->type)->bytes);
    return found && found->follow == pointers_follow_plain ? type_target(found->type) : NULL;
}

static void add_array(struct value_place place)
{
    struct value_place element =
        place_part(place, (struct member){.type = type_target(place.type)});
    if (element.type->kind == TYPE_SCALAR)
        return;
    element.text = place.text == TEXT_ARROW
                       ? TEXT_ELEMENT
                       : strings_format(&place.walk->texts, "%s[i]",
                                        strings_get(&place.walk->texts, place.text));
    struct type_shape *inner = separate_shape(element, shape_add);
    bool is_open = place.is_last && is_flexible(place.type);
    if (!inner->slots.count)
        return;
    if (!is_open && place.type->count * inner->slots.count <= MOST_UNROLLED_SLOTS) {
        for (uint64_t i = 0; i < place.type->count; i++) {
            VECTOR_EACH (slot, &inner->slots) {
                size_t copy = slot_vector_push(&place.shape->slots, *slot);
                place.shape->slots.items[copy].offset += place.offset + i * element.type->bytes;
            }
        }
        return;
    }
    struct slot *slot = shape_add_slot(place, follow_array);
    slot->inner = inner;
    if (is_open)
        slot->bytes = UINT64_MAX;
}

/* Only the object's vtable knows where a virtual base is. */
static void follow_virtual_base(struct walk *walk, struct slot *slot, struct spot spot)
{
    uint64_t vtable;
    if (!spot_word(walk, spot, 0, &vtable) || !program_module(&walk->program, vtable))
        return;
    uint64_t at = spot.at + target_word(walk->program.target, vtable - slot->fields[0]);
    if (at < spot.source->bytes)
        walk_shape(walk, spot.source, slot->inner, at);
}

static void add_virtual_base(struct value_place place, const struct member *base)
{
    struct type_shape *inner = separate_shape(place_part(place, *base), shape_add);
    if (!inner->slots.count)
        return;
    struct slot *slot = shape_add_slot(place, follow_virtual_base);
    slot->bytes = UINT64_MAX;
    slot->inner = inner;
    slot->fields[0] = base->offset;
}

static struct value_place member_place(struct value_place place, const struct member *member)
{
    const char *name = member->name;
    if (name && place.type->dialect == DIALECT_RUST)
        name = rust_member_name(place.type, name);
    else if (name && place.type->dialect == DIALECT_CXX)
        name = cxx_member_name(place.type, name);
    place.is_named = name;
    struct value_place part = place_part(name ? place_named(place, name) : place, *member);
    walk_note_embedding(place.walk, part.type, name ? part.text : NO_STRING, place.type);
    return part;
}

static void add_members(struct value_place place)
{
    const struct member_vector *members = type_members(place.type);
    bool is_last = place.is_last;
    VECTOR_EACH (member, members) {
        place.is_last = is_last && member == &members->items[members->count - 1];
        if (member->is_virtual)
            add_virtual_base(place, member);
        else if (member->type->kind != TYPE_SCALAR &&
                 (place.type->dialect != DIALECT_RUST || !rust_async_is_spent(place.type, member)))
            shape_add(member_place(place, member));
    }
}

/* Several members may be pointers here. They bear the union's name, if it has one, and lead on if
 * they agree on the type. */
static void follow_union_pointer(struct walk *walk, const struct slot *slot,
                                 const struct edge_source *source, uint32_t edge, struct type *type)
{
    struct pointer pointer = pointer_at(walk, slot, source, edge);
    pointer.type = type;
    if (!slot->fields[0])
        pointer.label = &walk->spare_label;
    pointers_follow(walk, pointer);
}

static bool may_be_in_use(struct walk *walk, const struct slot *member, struct spot spot,
                          uint32_t edge)
{
    uint64_t offset = source_edge_at(spot.source, edge) - spot.at;
    return offset >= member->offset && offset - member->offset < member->bytes &&
           (member->follow != pointers_follow_plain ||
            pointers_may_be(walk, member, spot.source, edge));
}

/* Of pointers to structs, the only one whose struct has just the size of the block. */
static struct slot *choose_by_size(struct walk *walk, const struct slot *slot, struct spot spot,
                                   uint32_t edge)
{
    struct slot *chosen = NULL;
    uint32_t object = edge_object(spot.source->edges[edge]);
    VECTOR_EACH (member, &slot->inner->slots) {
        if (!may_be_in_use(walk, member, spot, edge))
            continue;
        struct type *type = type_target(member->type);
        if (!type || type->kind != TYPE_STRUCT || shape_is_open(type) || type_is_polymorphic(type))
            return NULL;
        if (!walk_fits(walk, walk_size(walk, object), type->bytes) ||
            !guess_is_sound(walk, object, type, 0))
            continue;
        if (chosen)
            return NULL;
        chosen = member;
    }
    return chosen;
}

static void suspect_members(struct walk *walk, const struct slot *slot, struct spot spot,
                            uint32_t edge)
{
    VECTOR_EACH (member, &slot->inner->slots) {
        if (!may_be_in_use(walk, member, spot, edge))
            continue;
        struct pointer pointer = pointer_at(walk, member, spot.source, edge);
        pointer.type = type_target(member->type);
        kin_suspect(walk, &pointer);
    }
}

/* Nothing says which member of a union is in use. A word is given to a member only if no other one
 * could have put it there. Members that have one type at one place are as good as one. */
static void follow_union_word(struct walk *walk, struct slot *slot, struct spot spot, uint32_t edge)
{
    struct slot *chosen = NULL;
    unsigned candidates = 0;
    bool are_pointers = true, agree = true;
    VECTOR_EACH (member, &slot->inner->slots) {
        if (!may_be_in_use(walk, member, spot, edge))
            continue;
        are_pointers &= member->follow == pointers_follow_plain;
        agree &= !chosen ||
                 (chosen->offset == member->offset && type_equals(chosen->type, member->type));
        chosen = member;
        candidates++;
    }
    if (candidates > 1 && are_pointers && agree)
        return follow_union_pointer(walk, slot, spot.source, edge, type_target(chosen->type));
    if (!agree)
        chosen = are_pointers ? choose_by_size(walk, slot, spot, edge) : NULL;
    if (chosen) {
        walk_shape(walk, spot.source, &(struct type_shape){.slots = {chosen, 1, 1}}, spot.at);
    } else if (candidates && are_pointers) {
        follow_union_pointer(walk, slot, spot.source, edge, NULL);
        suspect_members(walk, slot, spot, edge);
    }
}

static void follow_union(struct walk *walk, struct slot *slot, struct spot spot)
{
    for (uint32_t edge = spot.edge; source_edge_at(spot.source, edge) < spot.at + slot->bytes;
         edge++)
        if (!spot.source->labels[edge])
            follow_union_word(walk, slot, spot, edge);
}

static void add_union(struct value_place place)
{
    struct type_shape *members = separate_shape(place, add_members);
    if (!members->slots.count)
        return;
    struct slot *slot = shape_add_slot(place, follow_union);
    slot->inner = members;
    slot->fields[0] = place.is_named;
}

/* A value that is there only for some values of a tag. In a Rust enum, the variant without a tag
 * has its own data in the tag's place. */
struct variant {
    bool has_tag;
    struct range tags;
    uint64_t offset;
    struct type_shape *shape;
};

DEFINE_VECTOR(variant_vector, struct variant)

static void follow_variants(struct walk *walk, struct slot *slot, struct spot spot)
{
    const struct variant *variants = slot->details, *chosen = NULL;
    uint64_t tag = 0, tag_bytes = slot->fields[1];
    if (tag_bytes && !walk_read(walk, spot.source, spot.at + slot->fields[0], tag_bytes, &tag))
        return;
    for (const struct variant *variant = variants; variant < variants + slot->fields[2]; variant++)
        if (variant->has_tag ? range_contains(variant->tags, tag) : !chosen)
            chosen = variant;
    if (chosen)
        walk_shape(walk, spot.source, chosen->shape, spot.at + chosen->offset);
}

static void add_variants(struct value_place place, uint64_t tag_offset, uint64_t tag_bytes,
                         const struct variant *variants, size_t count)
{
    struct slot *slot = shape_add_slot(place, follow_variants);
    slot->details = arena_copy(&place.walk->arena, variants, count * sizeof *variants);
    slot->fields[0] = tag_offset;
    slot->fields[1] = tag_bytes;
    slot->fields[2] = count;
}

void shape_add_if(struct value_place whole, uint64_t offset, unsigned bytes, struct range values,
                  struct value_place value)
{
    struct variant only = {true, values, value.offset - whole.offset,
                           separate_shape(value, shape_add)};
    if (only.shape->slots.count)
        add_variants(whole, offset, bytes, &only, 1);
}

static void add_enum(struct value_place place, const struct enum_variants *all)
{
    SCOPED(variant_vector_deinit) struct variant_vector variants = {0};
    for (size_t i = 0; i < all->count; i++) {
        const struct enum_variant *each = &all->items[i];
        struct type_shape *shape = separate_shape(member_place(place, &each->value), shape_add);
        variant_vector_push(&variants,
                            (struct variant){each->has_tag, range_at(each->tag, 1), 0, shape});
    }
    if (VECTOR_ANY(variant, &variants, variant->shape->slots.count))
        add_variants(place, all->tag.offset, all->tag.type ? min_u64(all->tag.type->bytes, 8) : 0,
                     variants.items, variants.count);
}

static void add_rust_struct(struct value_place place)
{
    if (rust_add(place))
        return;
    add_members(place);
    add_enum(place, variants_of(place.type));
}

void shape_add(struct value_place place)
{
    struct type *type = place.type;
    if (!type || place.depth > DEEPEST_NESTING || (type->bytes < 8 && !shape_is_open(type)))
        return;
    if (type->kind == TYPE_POINTER && type->dialect == DIALECT_RUST)
        rust_add_pointer(place);
    else if (type->kind == TYPE_POINTER)
        pointers_add(place, pointers_follow_plain);
    else if (type->kind == TYPE_ARRAY)
        add_array(place);
    else if (type->kind == TYPE_STRUCT && type->dialect == DIALECT_RUST)
        add_rust_struct(place);
    else if (type->kind == TYPE_STRUCT &&
             !(type->dialect == DIALECT_C ? cpython_add : cxx_add)(place))
        add_members(place);
    else if (type->kind == TYPE_UNION && type->dialect != DIALECT_RUST) /* MaybeUninit is one */
        add_union(place);
}
