#include "types/languages/storage.h"

#include "types/spelling.h"

uint32_t storage_array_name(struct walk *walk, struct type *element)
{
    struct view *cache = walk_view(walk, element, ROLE_NAMES, 0);
    if (!cache->name)
        cache->name = spell_array(element, &walk->texts);
    return cache->name;
}

static void visit_elements(struct walk *walk, const struct edge_source *source,
                           const struct view *view, struct range extent)
{
    walk_elements(walk, source, view->shape, view->stride, extent);
}

struct view *storage_array_view(struct walk *walk, struct type *element, enum view_role role)
{
    struct view *view = walk_view(walk, element, role, 0);
    if (!view->rank) {
        view->rank = role == ROLE_BUFFER ? RANK_STORAGE : RANK_LIKELY;
        view->name = storage_array_name(walk, element);
        view->element = element;
        view->stride = element->bytes;
        view->shape = shape_of(walk, element, TEXT_ELEMENT);
        view->visit = view->shape->slots.count ? visit_elements : NULL;
    }
    return view;
}

struct view *storage_view(struct walk *walk, struct type *container, enum view_role role,
                          const char *part)
{
    struct view *view = walk_view(walk, container, role, 0);
    if (!view->rank) {
        const char *name = strings_get(&walk->texts, spell_type(container, &walk->texts));
        view->rank = RANK_STORAGE;
        view->name = strings_format(&walk->texts, "%s %s", name, part);
        view->visit = role == ROLE_INDEX ? visit_elements : NULL;
    }
    return view;
}

struct view *storage_text_view(struct walk *walk, struct type *string)
{
    struct view *view = storage_view(walk, string, ROLE_BUFFER, "text");
    const char *name = dwarf_diename(&string->die) ?: "";
    view->is_text = starts_with(name, "basic_string<char,") || strcmp(name, "String") == 0;
    view->stride = view->is_text ? 1 : 0;
    return view;
}

struct view *storage_buffer_view(struct walk *walk, struct slot *slot)
{
    struct type *element = slot->view ? NULL : type_argument(slot->type, 0);
    if (!slot->view)
        slot->view = element ? storage_array_view(walk, element, ROLE_BUFFER)
                             : storage_text_view(walk, slot->type);
    return slot->view;
}

uint32_t storage_own(struct walk *walk, const struct slot *slot, struct spot spot, uint64_t field,
                     const struct view *view, struct range extent)
{
    const struct edge_source *source = spot.source;
    uint32_t first = spot_edge(spot, field);
    if (first == NO_INDEX)
        return NO_INDEX;
    uint32_t object = edge_object(source->edges[first]);
    uint64_t offset = walk_edge_offset(walk, source, first), size = walk_size(walk, object);
    if (extent.start > extent.end || offset > size || extent.end > size - offset)
        return NO_INDEX;
    /* Storage in the middle of a block is an arena's, or a small buffer within another object. */
    bool is_doubtful = source->is_local || offset;
    if (!walk_claim(walk, object, view, (struct range){extent.start + offset, extent.end + offset},
                    is_doubtful))
        return NO_INDEX;
    for (uint32_t edge = spot.edge; source_edge_at(source, edge) < spot.at + slot->bytes; edge++)
        if (edge_object(source->edges[edge]) == object)
            walk_label_owner(walk, &source->edges[edge], &source->labels[edge], slot->text);
    return object;
}

uint32_t storage_own_elements(struct walk *walk, const struct slot *slot, struct spot spot,
                              uint64_t field, const struct view *view, uint64_t count)
{
    uint64_t bytes;
    if (__builtin_mul_overflow(count, view->stride, &bytes))
        return NO_INDEX;
    return storage_own(walk, slot, spot, field, view, (struct range){0, bytes});
}

/* The last node may lead back to the container itself, at the start of the block that holds it. */
static void follow_link(struct walk *walk, struct slot *slot, struct spot spot)
{
    const struct edge_source *source = spot.source;
    if (!slot->view)
        slot->view = slot->find_view(walk, slot->type);
    uint32_t object = edge_object(source->edges[spot.edge]);
    const struct view *old = walk_view_of(walk, object);
    if (old != slot->view) {
        bool is_other = old->rank > RANK_NAME && !(old->rank == RANK_PART && old->offset);
        if (is_other ? old->name != slot->view->name
                     : walk_edge_offset(walk, source, spot.edge) ||
                           walk_size(walk, object) < slot->view->stride)
            return;
        walk_claim(walk, object, slot->view, (struct range){0}, source->is_local);
    }
    source->labels[spot.edge] = slot->text;
}

void storage_add_links(struct value_place place, uint64_t field, unsigned count,
                       view_function *nodes)
{
    for (unsigned i = 0; i < count; i++) {
        struct slot *slot = shape_add_slot(place, follow_link);
        slot->offset += field + 8 * i;
        slot->bytes = 8;
        slot->find_view = nodes;
    }
}

void storage_add_entry(struct value_place start, struct member key, struct member value)
{
    start.shape->key = key;
    start.shape->value = value;
    bool is_rust = key.type && key.type->dialect == DIALECT_RUST;
    start.text = !value.type
                     ? TEXT_ELEMENT
                     : strings_format(&start.walk->texts, is_rust ? ".keys()[i]" : "[i].first");
    shape_add(place_part(start, key));
    start.text = TEXT_VALUE;
    shape_add(place_part(start, value));
}
