#include "types/languages/rust.h"
#include "types/languages/storage.h"
#include "types/languages/tokio.h"
#include "types/pointers.h"
#include "types/vtables.h"

enum {
    COUNTS_BYTES = 16 /* of an Rc or Arc: strong, then weak */
};

enum referent_form {
    ONE_VALUE,
    SLICE,
    TRAIT_OBJECT
};

/* What a pointer, thin or wide, leads to. */
struct referent {
    enum referent_form form;
    enum pointer_hold hold;
    bool has_counts;      /* they come before the value */
    struct type *pointer; /* the thin one */
    bool has_type, is_task;
    struct type *type;
};

/* A struct that only ends in a trait object is not itself the implementor. */
static struct type *value_type(struct referent *referent)
{
    if (referent->has_type)
        return referent->type;
    referent->has_type = true;
    struct type *type = type_target(referent->pointer);
    if (referent->has_counts)
        type = type_argument(type, 0);
    referent->is_task = type && tokio_is_task(type);
    const char *name = type && referent->form == TRAIT_OBJECT ? type_name(type) : "dyn ";
    return referent->type = starts_with(name + (*name == '('), "dyn ") ? type : NULL;
}

static void follow_slice(struct walk *walk, struct slot *slot, struct spot spot,
                         struct pointer pointer)
{
    bool is_owner = pointer.hold == HOLD_OWNER;
    uint64_t length, header = pointer.offset - walk_edge_offset(walk, spot.source, spot.edge);
    if (!is_owner && (pointer.hold != HOLD_PLAIN || pointer.type->kind == TYPE_SCALAR)) {
        pointer.type = NULL;
        pointers_follow(walk, pointer);
    } else if (spot_word(walk, spot, 8, &length) && length <= UINT32_MAX) {
        struct view *view =
            storage_array_view(walk, pointer.type, is_owner ? ROLE_BUFFER : ROLE_ARRAY);
        if (is_owner || !walk_view_of(walk, edge_object(*pointer.edge))->rank)
            storage_own(walk, slot, spot, 0, view, range_at(header, length * view->stride));
    }
}

static void follow_pointer(struct walk *walk, struct slot *slot, struct spot spot)
{
    struct referent *referent = (struct referent *)slot->details;
    if (source_edge_at(spot.source, spot.edge) != spot.at)
        return;
    struct pointer pointer = pointer_at(walk, slot, spot.source, spot.edge);
    pointer.hold = referent->hold == HOLD_PLAIN && pointer.is_local ? HOLD_LENT : referent->hold;
    pointer.type = value_type(referent);
    if (referent->is_task)
        return tokio_follow_task(walk, &pointer);
    uint64_t vtable, owners = 1;
    if (referent->has_counts && (pointer.is_local || pointer.hold == HOLD_WEAK))
        owners = target_word(walk->program.target,
                             walk->graph->addresses.items[edge_object(*pointer.edge)]);
    if (pointer.hold == HOLD_OWNER && owners == 1 && walk_mark_if_moved(walk, spot, 0))
        return;
    if (referent->form == TRAIT_OBJECT && pointer.type)
        pointer.type = spot_word(walk, spot, 8, &vtable) ? vtables_implementor(walk, vtable) : NULL;
    if (!owners)
        pointer.type = NULL;
    if (referent->has_counts && pointer.type)
        pointer.offset += align_up(COUNTS_BYTES, type_alignment(pointer.type));
    if (referent->form == SLICE && pointer.type)
        follow_slice(walk, slot, spot, pointer);
    else
        pointers_follow(walk, pointer);
}

/* @type is a pointer, or the struct that rustc writes for a wide one. */
static bool add_pointer(struct value_place place, struct type *type, enum pointer_hold hold,
                        bool has_counts)
{
    struct referent referent = {ONE_VALUE, hold, has_counts, .pointer = type};
    if (!type)
        return false;
    if (type->kind != TYPE_POINTER) {
        const struct member_vector *members = type_members(type);
        if (members->count != 2 || !members->items[1].name ||
            members->items[0].type->kind != TYPE_POINTER)
            return false;
        referent.form = strcmp(members->items[1].name, "vtable") == 0 ? TRAIT_OBJECT : SLICE;
        referent.pointer = members->items[0].type;
    }
    shape_add_slot(place, follow_pointer)->details =
        arena_copy(&place.walk->arena, &referent, sizeof referent);
    return true;
}

bool rust_add_pointer(struct value_place place)
{
    const char *name = type_name(place.type);
    bool is_weak = starts_with(name, "alloc::rc::Weak<") || starts_with(name, "alloc::sync::Weak<");
    if (is_weak || starts_with(name, "alloc::rc::Rc<") || starts_with(name, "alloc::sync::Arc<"))
        return add_pointer(place, type_field(place.type, "pointer").type,
                           is_weak ? HOLD_WEAK : HOLD_OWNER, true);
    if (starts_with(name, "alloc::boxed::Box<"))
        return add_pointer(place, place.type, HOLD_OWNER, false);
    return (place.type->kind == TYPE_POINTER || *name == '&' || *name == '*') &&
           add_pointer(place, place.type, HOLD_PLAIN, false);
}
