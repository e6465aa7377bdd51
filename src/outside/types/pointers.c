#include "types/pointers.h"

#include "types/guess.h"
#include "types/kin.h"
#include "types/languages/cpython.h"
#include "types/languages/storage.h"
#include "types/parts.h"
#include "types/spelling.h"
#include "types/vtables.h"

struct view *pointers_value_view(struct walk *walk, struct type *type, uint64_t offset,
                                 enum rank rank, bool has_arrow)
{
    struct view *view =
        walk_view(walk, type, (has_arrow ? ROLE_VALUE : ROLE_REFERENT) + rank, offset);
    if (!view->rank) {
        view->rank = rank;
        view->type = type;
        view->name = rank == RANK_PART && offset ? NO_STRING : spell_type(type, &walk->texts);
        view->shape = shape_of(walk, type, has_arrow ? TEXT_ARROW : TEXT_NOTHING);
    }
    return view;
}

static void claim_value(struct walk *walk, const struct pointer *pointer, enum rank rank)
{
    struct view *view =
        pointers_value_view(walk, pointer->type, pointer->offset, rank, pointer->has_arrow);
    walk_claim(walk, edge_object(*pointer->edge), view, (struct range){0}, pointer->is_local);
}

/* Nothing can be told from such a type but its name. */
static bool is_bare(const struct type *type)
{
    return !type || type->kind == TYPE_SCALAR || !type->bytes;
}

static void name_block(struct walk *walk, uint32_t object, struct type *type, uint64_t offset)
{
    uint64_t size = walk_size(walk, object);
    if (!type || walk_view_of(walk, object)->rank || size < offset + type->bytes)
        return;
    bool is_array =
        type->bytes && (type->bytes == 1 || !walk_fits(walk, size, offset + type->bytes));
    struct view *view = walk_view(walk, type, is_array ? ROLE_NAMES : ROLE_NAME, 0);
    if (!view->rank) {
        view->rank = RANK_NAME;
        view->element = is_array ? type : NULL;
        view->scalar = is_array ? NULL : type;
        view->name = is_array ? storage_array_name(walk, type) : spell_type(type, &walk->texts);
    }
    walk_claim(walk, object, view, (struct range){offset, size}, false);
}

static void follow_bare(struct walk *walk, const struct pointer *pointer)
{
    uint32_t object = edge_object(*pointer->edge);
    if (pointer->hold != HOLD_PLAIN) {
        walk_label_owner(walk, pointer->edge, pointer->label, pointer->text);
    } else {
        const struct type_shape *shape = walk_view_of(walk, object)->shape;
        if (pointer->offset && shape && shape->slots.count)
            return;
        *pointer->label = pointer->text;
        if (!pointer->type)
            map_add(&walk->void_pointers, walk->views.items[pointer->source_view]->name,
                    pointer->text);
    }
    if (!pointer->offset || pointer->hold != HOLD_PLAIN)
        name_block(walk, object, pointer->type, pointer->offset);
}

/* A path goes on with the labels of the block's view, so a pointer is labelled only where those
 * read rightly after it. */
static void label_if_agreed(struct walk *walk, const struct pointer *pointer)
{
    const struct view *view = walk_view_of(walk, edge_object(*pointer->edge));
    if (!view->type) {
        if (!pointer->offset && view->rank == RANK_LIKELY &&
            view->name == storage_array_name(walk, pointer->type))
            *pointer->label = pointer->text;
        return;
    }
    uint64_t inside = pointer->offset - view->offset;
    struct type *type = pointer->type;
    if (view->rank == RANK_EXACT && !pointer->offset && !view->offset &&
        view->type->bytes > type->bytes && kin_begins_with(view->type, type))
        kin_learn(walk, pointer, view);
    if (!inside && type_equals(view->type, type)) {
        if (pointer->hold != HOLD_PLAIN || (pointer->offset && type_is_link(type)))
            walk_label_owner(walk, pointer->edge, pointer->label, pointer->text);
        *pointer->label = pointer->text;
    } else if (type->kind == TYPE_POINTER || pointer->offset < view->offset) {
        return;
    } else if (!pointer->offset && !view->offset && type->family &&
               kin_begins_with(view->type, type)) {
        walk_label_owner(walk, pointer->edge, pointer->label, pointer->text);
    } else if (type_holds(view->type, inside, type)) {
        if ((!inside && type->dialect == DIALECT_C) || type_is_link(type) ||
            type_derives(view->type, type, false))
            walk_label_owner(walk, pointer->edge, pointer->label, pointer->text);
    } else if (!pointer->offset && !pointer->is_local && type->dialect == DIALECT_C) {
        *pointer->label = pointer->text; /* C structs share a header by repeating its members */
    }
}

/* Replaces a base class by the whole object. False if no object of that class is there. */
static bool find_whole_object(struct walk *walk, struct pointer *pointer)
{
    uint64_t address = walk->graph->addresses.items[edge_object(*pointer->edge)] + pointer->offset;
    const struct dynamic_type *found =
        vtables_class(walk, target_word(walk->program.target, address));
    if (!found)
        return false;
    if (!found->type)
        return true;
    if (found->top_offset > pointer->offset || !type_derives(found->type, pointer->type, true))
        return false;
    pointer->type = found->type;
    pointer->offset -= found->top_offset;
    if (!pointer->offset && found->top_offset && pointer->hold == HOLD_PLAIN)
        pointer->hold = HOLD_OWNER;
    return true;
}

static bool fills_block(struct walk *walk, const struct pointer *pointer)
{
    struct type *type = pointer->type;
    uint64_t size = walk_size(walk, edge_object(*pointer->edge));
    if (pointer->hold != HOLD_PLAIN)
        return !pointer->is_local || walk_fits(walk, size, pointer->offset + type->bytes);
    if (pointer->offset || (type->kind == TYPE_POINTER && type->dialect != DIALECT_RUST))
        return false;
    return (walk_fits(walk, size, type->bytes) && !kin_may_extend(walk, pointer)) ||
           shape_is_open(type);
}

static void claim_by_guess(struct walk *walk, struct pointer *pointer)
{
    uint32_t object = edge_object(*pointer->edge);
    if (kin_claim(walk, pointer))
        return;
    struct guess guess = guess_block(walk, object, pointer->type, pointer->offset);
    if (guess.elements.end) {
        struct view *view = storage_array_view(walk, pointer->type, ROLE_ARRAY);
        if (walk_claim(walk, object, view, guess.elements, pointer->is_local))
            walk_label_owner(walk, pointer->edge, pointer->label, pointer->text);
    } else if (guess.runs_to_end && !pointer->is_local) {
        pointer->hold = HOLD_OWNER;
        claim_value(walk, pointer, RANK_LIKELY);
    } else if (guess.outer) {
        walk_claim(walk, object, pointers_value_view(walk, guess.outer, 0, RANK_LIKELY, true),
                   (struct range){0}, pointer->is_local);
    } else if (pointer->offset <= UINT32_MAX &&
               (!pointer->is_local ||
                guess_is_sound(walk, object, pointer->type, pointer->offset))) {
        claim_value(walk, pointer, RANK_PART);
    }
}

static void follow_unsure(struct walk *walk, struct pointer *pointer)
{
    if (pointer->type && pointer->type->is_borrowed &&
        !guess_is_sound(walk, edge_object(*pointer->edge), pointer->type, pointer->offset))
        pointer->type = NULL;
    if (is_bare(pointer->type))
        return follow_bare(walk, pointer);
    if (walk_view_of(walk, edge_object(*pointer->edge))->rank < RANK_LIKELY)
        claim_by_guess(walk, pointer);
    if (!*pointer->label)
        label_if_agreed(walk, pointer);
}

/* A flexible array may begin within the padding at the end of its struct. */
static bool has_room(const struct walk *walk, const struct pointer *pointer)
{
    uint64_t size = walk_size(walk, edge_object(*pointer->edge)), bytes = pointer->type->bytes;
    return pointer->offset <= size &&
           (bytes <= size - pointer->offset || (!pointer->offset && shape_is_open(pointer->type)));
}

void pointers_follow(struct walk *walk, struct pointer pointer)
{
    if (pointer.hold == HOLD_WEAK || pointer.hold == HOLD_LENT) {
        pointer_vector_push(&walk->weak, pointer);
        return;
    }
    if (is_bare(pointer.type) && !(pointer.type && shape_is_open(pointer.type))) {
        if (pointer.offset && pointer.hold == HOLD_PLAIN)
            pointer_vector_push(&walk->unsure, pointer);
        else
            follow_bare(walk, &pointer);
        return;
    }
    if (cpython_is_object(pointer.type))
        cpython_find_object(walk, &pointer);
    if (type_is_polymorphic(pointer.type) && !find_whole_object(walk, &pointer))
        return;
    if (!has_room(walk, &pointer) && !parts_make_room(walk, &pointer)) {
        if (pointer.type->kind == TYPE_UNION)
            kin_claim(walk, &pointer);
        return;
    }
    if (fills_block(walk, &pointer))
        claim_value(walk, &pointer, RANK_EXACT);
    if (walk_view_of(walk, edge_object(*pointer.edge))->rank >= RANK_EXACT ||
        kin_settles_at_once(walk, &pointer))
        label_if_agreed(walk, &pointer);
    else
        pointer_vector_push(&walk->unsure, pointer);
}

struct pointer pointer_at(const struct walk *walk, const struct slot *slot,
                          const struct edge_source *source, uint32_t edge)
{
    return (struct pointer){
        .offset = walk_edge_offset(walk, source, edge),
        .edge = &source->edges[edge],
        .label = &source->labels[edge],
        .text = slot->text,
        .source = source->object,
        .source_view = source->object == NO_INDEX ? 0 : walk->object_views[source->object],
        .has_arrow = slot->type->dialect != DIALECT_RUST && !slot->type->is_reference,
        .is_local = source->is_local};
}

struct slot *pointers_add(struct value_place place, follow_function *follow)
{
    if (place.text == TEXT_ARROW)
        place.text = strings_format(&place.walk->texts, "[0]");
    return shape_add_slot(place, follow);
}

/* The slot remembers the view of a block that its pointee fills, which is the usual case. */
void pointers_follow_plain(struct walk *walk, struct slot *slot, struct spot spot)
{
    const struct edge_source *source = spot.source;
    const struct view *usual = slot->view;
    uint32_t object = edge_object(source->edges[spot.edge]);
    if (source_edge_at(source, spot.edge) != spot.at)
        return;
    if (likely(usual) && !walk_edge_offset(walk, source, spot.edge)) {
        uint32_t view = walk->object_views[object];
        if (view == usual->number ||
            (!view && walk_fits(walk, walk_size(walk, object), usual->type->bytes) &&
             walk_claim(walk, object, usual, (struct range){0}, false))) {
            source->labels[spot.edge] = slot->text;
            return;
        }
    }
    struct pointer pointer = pointer_at(walk, slot, source, spot.edge);
    pointer.type = type_target(slot->type);
    pointers_follow(walk, pointer);
    struct view *view = walk_view_of(walk, object);
    if (!usual && view->rank == RANK_EXACT && !view->offset && pointer.type &&
        type_equals(view->type, pointer.type) && !type_is_polymorphic(pointer.type) &&
        !cpython_is_object(pointer.type))
        slot->view = view;
}

bool pointers_may_be(struct walk *walk, const struct slot *slot, const struct edge_source *source,
                     uint32_t edge)
{
    struct type *type = type_target(slot->type);
    uint64_t size = walk_size(walk, edge_object(source->edges[edge]));
    if (source->edges[edge] & EDGE_INTERIOR)
        return false;
    return is_bare(type) || size >= type->bytes || shape_is_open(type);
}

bool pointers_still_stands(const struct walk *walk, const struct pointer *pointer)
{
    return pointer->source == NO_INDEX ||
           walk->object_views[pointer->source] == pointer->source_view;
}

/* A weak pointer is the reason only for a block that no other typed pointer leads to. */
static void follow_weak(struct walk *walk, struct pointer pointer)
{
    pointer.hold = pointer.hold == HOLD_WEAK ? HOLD_OWNER : HOLD_PLAIN;
    if (!walk_view_of(walk, edge_object(*pointer.edge))->rank)
        pointers_follow(walk, pointer);
}

/* Each round takes the pointers that the round before has found. Those to the start of a block go
 * first, since they may explain what the others point into. */
static void settle_round(struct walk *walk)
{
    SCOPED(pointer_vector_deinit) struct pointer_vector round = walk->unsure;
    walk->unsure = (struct pointer_vector){0};
    for (unsigned is_inside = 0; is_inside < 2; is_inside++) {
        VECTOR_EACH (pointer, &round) {
            if ((pointer->offset > 0) == is_inside && pointers_still_stands(walk, pointer))
                follow_unsure(walk, pointer);
            if (kin_is_due(walk))
                kin_settle(walk);
            walk_finish_visits(walk);
        }
    }
}

void pointers_settle(struct walk *walk)
{
    for (;;) {
        walk_finish_visits(walk);
        if (walk->unsure.count) {
            settle_round(walk);
        } else if (kin_settle(walk)) {
            continue;
        } else if (walk->weak_followed < walk->weak.count) {
            struct pointer next = walk->weak.items[walk->weak_followed++];
            if (pointers_still_stands(walk, &next))
                follow_weak(walk, next);
        } else {
            return;
        }
    }
}
