#include "types/walk.h"

#include "base/bits.h"
#include "types/kin.h"
#include "types/spelling.h"

enum {
    PREFETCH_EDGES = 32
};

void walk_init(struct walk *walk, const struct types_input *input, struct snapshot *snapshot)
{
    struct heap_graph *graph = &snapshot->graph;
    uint32_t count = heap_graph_count(graph);
    *walk = (struct walk){.graph = graph,
                          .mappings = &snapshot->mappings,
                          .usable_sizes = snapshot->usable_sizes,
                          .object_views = NEW_ARRAY(uint32_t, count),
                          .edge_labels = NEW_ARRAY(uint32_t, graph->edges.count),
                          .owned = bits_create(count),
                          .owned_inside = bits_create(count),
                          .waiting = bits_create(count)};
    walk->kinship = kinship_create();
    program_init(&walk->program, input);
    static const char *const first_texts[] = {"", "->", "[i]", "[key]", "(moved)"};
    for (size_t i = 0; i < ARRAY_COUNT(first_texts); i++)
        strings_intern(&walk->texts, first_texts[i]);
    walk_view(walk, NULL, ROLE_VALUE, 0);
    VECTOR_EACH (object, &graph->owned_inside)
        bits_add(walk->owned_inside, *object);
}

void walk_deinit(struct walk *walk)
{
    VECTOR_EACH (shape, &walk->shapes)
        slot_vector_deinit(&(*shape)->slots);
    type_shape_vector_deinit(&walk->shapes);
    view_vector_deinit(&walk->views);
    visit_vector_deinit(&walk->stack);
    pointer_vector_deinit(&walk->unsure);
    pointer_vector_deinit(&walk->weak);
    memo_vector_deinit(&walk->memos);
    map_deinit(&walk->memo_by_question);
    map_deinit(&walk->view_by_role);
    map_deinit(&walk->void_pointers);
    embedding_vector_deinit(&walk->embeddings);
    map_deinit(&walk->embedding_places);
    kinship_destroy(walk->kinship);
    visit_vector_deinit(&walk->claims);
    map_deinit(&walk->shape_by_text);
    strings_deinit(&walk->texts);
    arena_deinit(&walk->arena);
    free(walk->object_views);
    free(walk->edge_labels);
    free(walk->owned);
    free(walk->owned_inside);
    free(walk->waiting);
    program_deinit(&walk->program);
}

void *walk_memo(struct walk *walk, enum question question, uint64_t subject, size_t bytes)
{
    void **memo =
        memo_vector_intern(&walk->memos, &walk->memo_by_question, subject, question, NULL);
    if (!*memo)
        *memo = arena_allocate(&walk->arena, bytes);
    return *memo;
}

void walk_note_embedding(struct walk *walk, struct type *type, uint32_t text, struct type *heir)
{
    if (type->kind != TYPE_STRUCT)
        return;
    struct embedding row = {spell_type(type, &walk->texts), text,
                            text ? NO_STRING : spell_type(heir, &walk->texts)};
    if (row.type)
        embedding_vector_intern(&walk->embeddings, &walk->embedding_places,
                                (uint64_t)row.type << 32 | row.heir, text, row);
}

struct view *walk_view(struct walk *walk, const void *subject, unsigned role, uint64_t offset)
{
    uint64_t key = (uintptr_t)subject << 8 | role;
    uint32_t number = map_intern(&walk->view_by_role, key, offset, walk->views.count);
    if (number == walk->views.count) {
        struct view *view = arena_allocate(&walk->arena, sizeof *view);
        *view = (struct view){.number = number, .offset = offset};
        view_vector_push(&walk->views, view);
    }
    return walk->views.items[number];
}

struct edge_source walk_source(const struct walk *walk, uint32_t object)
{
    const struct heap_graph *graph = walk->graph;
    uint32_t first = graph->first_edges[object];
    bool has_edges = graph->edges.count;
    return (struct edge_source){.address = graph->addresses.items[object],
                                .bytes = graph->sizes.items[object],
                                .object = object,
                                .count = graph->first_edges[object + 1] - first,
                                .words = has_edges ? graph->edge_words.items + first : NULL,
                                .edges = has_edges ? graph->edges.items + first : NULL,
                                .labels = walk->edge_labels + first};
}

static bool is_better(const struct view *view, const struct view *old)
{
    if (view->rank != old->rank)
        return view->rank > old->rank;
    return view->type && old->type && view->type->bytes > old->type->bytes &&
           old->offset >= view->offset &&
           type_holds(view->type, old->offset - view->offset, old->type);
}

bool walk_claim(struct walk *walk, uint32_t object, const struct view *view, struct range extent,
                bool is_doubtful)
{
    const struct view *old = walk_view_of(walk, object);
    if (old->rank) {
        if (!is_better(view, old) || (is_doubtful && old->rank >= RANK_EXACT))
            return old->name == view->name && old->offset == view->offset;
        struct edge_source source = walk_source(walk, object);
        memset(source.labels, 0, source.count * sizeof *source.labels);
        bits_remove(walk->waiting, object);
    }
    walk->object_views[object] = view->number;
    if (unlikely(walk->keeps_claims))
        visit_vector_push(&walk->claims, (struct visit){object, view->number, extent});
    if (!view->visit && (!view->shape || !view->shape->slots.count))
        return true;
    if (!view->visit && object >= walk->swept)
        bits_add(walk->waiting, object);
    else
        visit_vector_push(&walk->stack, (struct visit){object, view->number, extent});
    return true;
}

void walk_extend(struct walk *walk, uint32_t object, const struct view *view, struct range extent)
{
    struct visit more = {object, view->number, extent};
    if (walk->keeps_claims)
        visit_vector_push(&walk->claims, more);
    if (view->visit)
        visit_vector_push(&walk->stack, more);
}

static void visit(struct walk *walk, uint32_t object, struct range extent)
{
    const struct view *view = walk_view_of(walk, object);
    struct edge_source source = walk_source(walk, object);
    if (!source.count)
        return;
    if (view->visit)
        view->visit(walk, &source, view, extent);
    else
        walk_shape(walk, &source, view->shape, view->offset);
}

static void empty_stack(struct walk *walk)
{
    while (walk->stack.count) {
        struct visit next = walk->stack.items[--walk->stack.count];
        if (walk->object_views[next.object] == next.view)
            visit(walk, next.object, next.extent);
    }
}

/* Asks for what the edges after those of @object will need. */
static void prefetch_targets(const struct walk *walk, uint32_t object, size_t *fetched)
{
    const struct heap_graph *graph = walk->graph;
    size_t first = graph->first_edges[object];
    size_t end = min_u64(first + PREFETCH_EDGES, graph->edges.count);
    for (size_t edge = max_u64(first, *fetched); edge < end; edge++) {
        uint32_t target = edge_object(graph->edges.items[edge]);
        prefetch(&walk->object_views[target]);
        prefetch(&walk->owned_inside[target / 64]);
        if (target > object) {
            prefetch(&graph->sizes.items[target]);
            prefetch(&walk->waiting[target / 64]);
        }
    }
    *fetched = end;
}

void walk_finish_visits(struct walk *walk)
{
    uint32_t count = heap_graph_count(walk->graph);
    size_t fetched = 0;
    empty_stack(walk);
    while (walk->swept < count) {
        uint64_t bits = walk->waiting[walk->swept / 64] >> (walk->swept % 64);
        if (!bits) {
            walk->swept = align_up(walk->swept + 1, 64);
            continue;
        }
        uint32_t object = walk->swept + __builtin_ctzll(bits);
        walk->swept = object + 1;
        prefetch_targets(walk, object, &fetched);
        visit(walk, object, (struct range){0});
        empty_stack(walk);
    }
}

void walk_shape(struct walk *walk, const struct edge_source *source, const struct type_shape *shape,
                uint64_t at)
{
    VECTOR_EACH (slot, &shape->slots) {
        struct spot spot = {source, at + slot->offset, 0};
        spot.edge = source_edge_from(source, spot.at);
        if (spot.edge < source->count && source_edge_at(source, spot.edge) - spot.at < slot->bytes)
            slot->follow(walk, slot, spot);
    }
}

void walk_elements(struct walk *walk, const struct edge_source *source,
                   const struct type_shape *shape, uint64_t stride, struct range extent)
{
    if (!shape->slots.count || !stride)
        return;
    struct edge_source part = *source;
    for (uint32_t edge = source_edge_from(source, extent.start); edge < source->count;) {
        uint64_t at = source_edge_at(source, edge);
        at -= (at - extent.start) % stride;
        if (at + stride > extent.end)
            break;
        part.words = source->words + edge;
        part.edges = source->edges + edge;
        part.labels = source->labels + edge;
        for (part.count = 0; source_edge_at(source, edge) < at + stride; edge++)
            part.count++;
        walk_shape(walk, &part, shape, at);
    }
}

bool walk_read(const struct walk *walk, const struct edge_source *source, uint64_t at,
               unsigned bytes, uint64_t *out)
{
    *out = 0;
    if (bytes > 8 || at > source->bytes || bytes > source->bytes - at)
        return false;
    if (!source->value)
        return target_read(walk->program.target, source->address + at, out, bytes) == bytes;
    memcpy(out, source->value->bytes + at, bytes);
    return !memchr(source->value->is_known + at, false, bytes);
}

uint64_t walk_edge_offset(const struct walk *walk, const struct edge_source *source, uint32_t edge)
{
    uint64_t address;
    uint32_t object = source->edges[edge];
    if (source->object != NO_INDEX && !(object & EDGE_INTERIOR) &&
        !bits_has(walk->owned_inside, object))
        return 0;
    walk_read(walk, source, source_edge_at(source, edge), 8, &address);
    return word_untagged(address) - walk->graph->addresses.items[edge_object(object)];
}

void walk_label_owner(struct walk *walk, uint32_t *edge, uint32_t *label, uint32_t text)
{
    *label = text;
    bits_add(walk->owned, edge_object(*edge));
    if (*edge & EDGE_INTERIOR) {
        *edge = edge_object(*edge);
        bits_add(walk->owned_inside, *edge);
    }
}

bool walk_mark_if_moved(struct walk *walk, struct spot spot, uint64_t field)
{
    uint32_t edge = spot.source->is_local ? spot_edge(spot, field) : NO_INDEX;
    if (edge == NO_INDEX || !bits_has(walk->owned, edge_object(spot.source->edges[edge])))
        return false;
    spot.source->labels[edge] = TEXT_MOVED;
    return true;
}
