#include "types/types.h"

#include "types/casts.h"
#include "types/languages/tokio.h"
#include "types/leftovers.h"
#include "types/pointers.h"
#include "types/values/held_values.h"
#include "types/variables.h"
#include "types/vtables.h"

static const struct view *dynamic_view(struct walk *walk, uint32_t object)
{
    uint64_t size = walk_size(walk, object), address = walk->graph->addresses.items[object];
    const struct dynamic_type *found =
        size >= 8 ? vtables_class(walk, target_word(walk->program.target, address)) : NULL;
    if (!found || !found->name || found->top_offset)
        return NULL;
    if (found->type && found->type->bytes <= size)
        return pointers_value_view(
            walk, found->type, 0,
            walk_fits(walk, size, found->type->bytes) ? RANK_EXACT : RANK_PART, true);
    struct view *view = walk_view(walk, found, ROLE_NAME, 0);
    view->rank = RANK_PART;
    view->name = found->name;
    return view;
}

/* An object that starts with a vtable has a type, though no typed pointer leads to it. */
static void follow_vtables(struct walk *walk)
{
    for (uint32_t object = 0; object < heap_graph_count(walk->graph); object++) {
        const struct view *view =
            walk_view_of(walk, object)->rank <= RANK_NAME ? dynamic_view(walk, object) : NULL;
        if (view) {
            walk_claim(walk, object, view, (struct range){0}, false);
            walk_finish_visits(walk);
        }
    }
}

static struct u32_vector vector_over(uint32_t **items, size_t count)
{
    return (struct u32_vector){TAKE(*items), count, count};
}

static void export_types(struct walk *walk, struct snapshot *snapshot, struct strings *strings)
{
    AUTO(free) uint32_t *type_by_name = NEW_ARRAY(uint32_t, walk->texts.texts.count + 1);
    uint32_t count = heap_graph_count(walk->graph);
    for (uint32_t object = 0; object < count; object++) {
        uint32_t name = walk_view_of(walk, object)->name;
        if (name && !type_by_name[name]) {
            struct object_type type = {
                .name = strings_intern(strings, strings_get(&walk->texts, name))};
            type_by_name[name] = object_type_vector_push(&snapshot->types, type) + 1;
        }
        walk->object_views[object] = type_by_name[name] - 1;
    }
    if (snapshot->types.count)
        snapshot->object_types = vector_over(&walk->object_views, count);
}

static void export_labels(struct walk *walk, struct snapshot *snapshot, struct strings *strings)
{
    AUTO(free) uint32_t *numbers = NEW_ARRAY(uint32_t, walk->texts.texts.count + 1);
    bool has_labels = false;
    for (size_t edge = 0; edge < walk->graph->edges.count; edge++) {
        uint32_t text = walk->edge_labels[edge];
        if (!text)
            continue;
        if (!numbers[text])
            numbers[text] = strings_intern(strings, strings_get(&walk->texts, text));
        walk->edge_labels[edge] = numbers[text];
        has_labels = true;
    }
    if (has_labels)
        snapshot->edge_labels = vector_over(&walk->edge_labels, walk->graph->edges.count);
}

static void export_void_pointers(const struct walk *walk, struct snapshot *snapshot,
                                 struct strings *strings)
{
    for (size_t i = 0; i < walk->void_pointers.capacity; i++) {
        const struct map_entry *entry = &walk->void_pointers.entries[i];
        if (entry->value_plus_one && entry->subkey)
            void_pointer_vector_push(
                &snapshot->void_pointers,
                (struct void_pointer){
                    strings_intern(strings, strings_get(&walk->texts, entry->key)),
                    strings_intern(strings, strings_get(&walk->texts, entry->subkey))});
    }
}

static void export_embeddings(const struct walk *walk, struct snapshot *snapshot,
                              struct strings *strings)
{
    const struct strings *texts = &walk->texts;
    VECTOR_EACH (row, &walk->embeddings)
        embedding_vector_push(
            &snapshot->embeddings,
            (struct embedding){strings_intern(strings, strings_get(texts, row->type)),
                               strings_intern(strings, strings_get(texts, row->label)),
                               strings_intern(strings, strings_get(texts, row->heir))});
}

struct error *types_carry(const struct types_input *input, struct type_options options,
                          const struct range_vector *borrowed, struct snapshot *snapshot,
                          struct strings *strings)
{
    SCOPED(walk_deinit) struct walk walk;
    walk_init(&walk, input, snapshot);
    walk.keeps_claims = options.keeps_values;
    struct error *error = casts_resolve(&walk.program, options.casts);
    if (error || !heap_graph_count(&snapshot->graph))
        return error;
    AUTO(variables_destroy) struct variables *variables = variables_create(&walk);

    /* The surer sources go first: a local variable may not have its value yet. */
    variables_follow_static(variables);
    walk_finish_visits(&walk);
    variables_follow_local(variables);
    pointers_settle(&walk);
    tokio_find_other_tasks(&walk);
    follow_vtables(&walk);
    pointers_settle(&walk);

    variables_name_roots(variables, snapshot, strings);
    variables_mark_leftovers(variables, snapshot, borrowed);
    leftovers_mark_edges(&walk, borrowed);
    held_values_export(&walk, snapshot, strings);
    export_types(&walk, snapshot, strings);
    export_labels(&walk, snapshot, strings);
    export_void_pointers(&walk, snapshot, strings);
    export_embeddings(&walk, snapshot, strings);
    return NULL;
}
