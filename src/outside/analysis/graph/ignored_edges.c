#include "analysis/graph/ignored_edges.h"

#include <string.h>

#include "analysis/sites/function_name.h"

enum {
    MOST_SUGGESTIONS = 5,
    MOST_GENERATIONS = 32
};

enum label_match {
    LABEL_TRIED = 1,
    LABEL_HAS_FIELD = 2,
    LABEL_IS_EMBEDDED = 4 /* the label itself shows that the field is of the type */
};

/* One TYPE.FIELD, and what is known so far of the types and labels that it has been tried on. */
struct edge_pattern {
    const struct recording *recording;
    const struct snapshot *snapshot;
    const char *text, *field;
    char *type;
    bool *by_type;            /* from the untyped on */
    uint8_t *by_label;        /* some of `enum label_match`, or 0 if it has yet to be tried */
    struct text_vector stems; /* how the labels of the type's members begin where it is embedded */
    uint32_t word;            /* for a field that is given as +OFFSET; else NO_INDEX */
};

static void edge_pattern_deinit(struct edge_pattern *pattern)
{
    free(pattern->type);
    free(pattern->by_type);
    free(pattern->by_label);
    text_vector_deinit(&pattern->stems);
}

/* The first dot outside the type's arguments, or NULL. A field may have more of them. */
static const char *find_dot(const char *pointer)
{
    for (int depth = 0; *pointer; pointer++) {
        depth += (*pointer == '<') - (*pointer == '>');
        if (*pointer == '.' && depth <= 0)
            return pointer;
    }
    return NULL;
}

struct error *ignored_edges_check(const char *pointer)
{
    const char *dot = find_dot(pointer);
    if (dot && dot > pointer && dot[1])
        return NULL;
    return error_new("--ignore-edge takes TYPE.FIELD, such as object.next or '*.gc_next', not '%s'",
                     pointer);
}

static bool names_type(const struct edge_pattern *pattern, uint32_t string)
{
    const char *name = recording_text(pattern->recording, string) ?: "";
    AUTO(free)
    char *element =
        memory_format("%.*s", (int)strlen(name) - (ends_with(name, "[]") ? 2 : 0), name);
    return name_is_chosen(element, pattern->type);
}

/* The type's members are also those of the classes that derive from it. */
static void find_types(struct edge_pattern *pattern)
{
    const struct snapshot *snapshot = pattern->snapshot;
    AUTO(free) uint64_t *chosen = bits_create(pattern->recording->strings.texts.count + 1);
    VECTOR_EACH (row, &snapshot->embeddings)
        if (names_type(pattern, row->type))
            bits_add(chosen, row->type);
    for (size_t generation = 0; generation < MOST_GENERATIONS; generation++)
        VECTOR_EACH (row, &snapshot->embeddings)
            if (row->heir && bits_has(chosen, row->type))
                bits_add(chosen, row->heir);
    pattern->by_type[0] = strcmp(pattern->type, "*") == 0;
    VECTOR_EACH (row, &snapshot->embeddings)
        if (row->label && !pattern->by_type[0] && bits_has(chosen, row->type))
            text_vector_push(&pattern->stems, recording_text(pattern->recording, row->label));
    for (size_t i = 0; i < snapshot->types.count; i++) {
        uint32_t name = snapshot->types.items[i].name;
        pattern->by_type[i + 1] = bits_has(chosen, name) || names_type(pattern, name);
    }
}

static struct edge_pattern edge_pattern_init(const struct inspection *inspection, const char *text)
{
    const struct snapshot *snapshot = inspection->snapshot;
    const char *dot = find_dot(text), *digits = dot + 2;
    struct edge_pattern pattern = {
        .recording = inspection->recording,
        .snapshot = snapshot,
        .text = text,
        .field = dot + 1,
        .type = memory_format("%.*s", (int)(dot - text), text),
        .by_type = NEW_ARRAY(bool, snapshot->types.count + 1),
        .by_label = NEW_ARRAY(uint8_t, inspection->recording->strings.texts.count + 1),
        .word = NO_INDEX};
    uint64_t offset = dot[1] == '+' ? text_take_number(&digits) : 0;
    if (digits > dot + 2 && !*digits && offset % 8 == 0)
        pattern.word = min_u64(offset / 8, NO_INDEX);
    find_types(&pattern);
    return pattern;
}

/* `next` is a part of `->next`, `->header.next` and `[i].next[i]`. */
static bool has_part(const char *label, const char *part)
{
    for (const char *at = label; label && (at = strstr(at, part)); at++)
        if (at > label && strchr(">.", at[-1]) && strchr(".[", at[strlen(part)]))
            return true;
    return false;
}

static uint32_t word_of(const struct snapshot *snapshot, uint32_t edge)
{
    return object_item(&snapshot->graph.edge_words, edge);
}

static unsigned match_label(struct edge_pattern *pattern, uint32_t label)
{
    if (pattern->by_label[label])
        return pattern->by_label[label];
    const char *text = recording_text(pattern->recording, label);
    unsigned match = LABEL_TRIED | (has_part(text, pattern->field) ? LABEL_HAS_FIELD : 0);
    for (size_t i = 0; match & LABEL_HAS_FIELD && i < pattern->stems.count; i++) {
        const char *rest = after_prefix(text, pattern->stems.items[i]);
        if (rest && *rest == '.' && (rest = after_prefix(rest + 1, pattern->field)) &&
            strchr(".[", *rest))
            match |= LABEL_IS_EMBEDDED;
    }
    pattern->by_label[label] = match;
    return match;
}

static bool is_of_field(struct edge_pattern *pattern, uint32_t edge)
{
    if (pattern->word != NO_INDEX)
        return word_of(pattern->snapshot, edge) == pattern->word;
    return match_label(pattern, snapshot_label(pattern->snapshot, edge)) & LABEL_HAS_FIELD;
}

static bool is_of_type(const struct edge_pattern *pattern, uint32_t object)
{
    return pattern->by_type[(uint32_t)(object_item(&pattern->snapshot->object_types, object) + 1)];
}

/* The objects of a collector begin with one header, but many have a larger type of their own, or
 * none. Each that is on the list has the link in the same word. */
static void follow_chain(struct edge_pattern *pattern, uint64_t *cut, uint32_t edge)
{
    const struct snapshot *snapshot = pattern->snapshot;
    const struct heap_graph *graph = &snapshot->graph;
    for (uint32_t word = word_of(snapshot, edge); word != NO_INDEX; bits_add(cut, edge)) {
        uint32_t object = edge_object(graph->edges.items[edge]);
        uint32_t first = graph->first_edges[object], end = graph->first_edges[object + 1];
        edge = first + LOWER_BOUND(i, end - first, word_of(snapshot, first + i) < word);
        if (edge == end || word_of(snapshot, edge) != word || bits_has(cut, edge) ||
            (snapshot_label(snapshot, edge) && !is_of_field(pattern, edge)))
            return;
    }
}

/* Returns whether there is any. */
static bool mark_edges(struct edge_pattern *pattern, uint64_t *cut)
{
    const struct heap_graph *graph = &pattern->snapshot->graph;
    SCOPED(u32_vector_deinit) struct u32_vector exits = {0};
    bool is_list = false;
    for (uint32_t object = 0; object < heap_graph_count(graph); object++) {
        bool has_type = is_of_type(pattern, object);
        if (!has_type && !pattern->stems.count)
            continue;
        for (uint32_t i = graph->first_edges[object]; i < graph->first_edges[object + 1]; i++) {
            if (has_type ? !is_of_field(pattern, i)
                         : !(match_label(pattern, snapshot_label(pattern->snapshot, i)) &
                             LABEL_IS_EMBEDDED))
                continue;
            bits_add(cut, i);
            if (is_of_type(pattern, edge_object(graph->edges.items[i])))
                is_list = true;
            else
                u32_vector_push(&exits, i);
        }
    }
    for (size_t i = 0; is_list && i < exits.count; i++)
        follow_chain(pattern, cut, exits.items[i]);
    return is_list || exits.count;
}

/* A member of a variable goes by the variable's name too. */
static bool mark_roots(struct edge_pattern *pattern, uint64_t *cut)
{
    const struct root_name_vector *names = &pattern->snapshot->root_names;
    bool has_any = false;
    VECTOR_EACH (name, names) {
        const char *holder = recording_text(pattern->recording, name->holder);
        unsigned match = name->is_typed && holder ? match_label(pattern, name->text) : 0;
        if (match & LABEL_IS_EMBEDDED ||
            (match & LABEL_HAS_FIELD && name_is_chosen(holder, pattern->type))) {
            bits_add(cut, name - names->items);
            has_any = true;
        }
    }
    return has_any;
}

static struct error *explain_mismatch(struct edge_pattern *pattern)
{
    const struct snapshot *snapshot = pattern->snapshot;
    const struct heap_graph *graph = &snapshot->graph;
    SCOPED(map_deinit) struct map listed = {0};
    SCOPED(buffer_deinit) struct buffer others = {0};
    for (uint32_t object = 0; object < heap_graph_count(graph); object++) {
        const struct object_type *type = snapshot_type(snapshot, object);
        for (uint32_t i = graph->first_edges[object]; type && i < graph->first_edges[object + 1];
             i++)
            if (type->name && listed.count < MOST_SUGGESTIONS && is_of_field(pattern, i) &&
                map_add(&listed, type->name, 0))
                buffer_format(&others, "%s%s", others.count ? ", " : "",
                              recording_text(pattern->recording, type->name));
    }
    return error_new("--ignore-edge: no pointer in the snapshot is %s; %s%s", pattern->text,
                     others.count ? "that field is in "
                     : snapshot->edge_labels.count
                         ? "'dowse why' shows the names of types and fields"
                         : "without debug information, give an offset, as in '*.+8'",
                     buffer_text(&others));
}

static void note_target(struct inspection *inspection, uint32_t edge)
{
    enum leak_kind kind = inspection->leak_kinds[edge_object(edge)];
    if (kind == LEAK_REACHABLE || kind == LEAK_POSSIBLE)
        bits_add(inspection->behind_ignored, edge_object(edge));
}

static void drop_items(struct u32_vector *by_edge, const uint64_t *cut)
{
    VECTOR_KEEP(item, by_edge, !bits_has(cut, item - by_edge->items));
}

static void drop_edges(struct inspection *inspection, const uint64_t *cut)
{
    struct heap_graph *graph = &inspection->snapshot->graph;
    for (uint32_t object = 0, edge = 0, kept = 0; object < heap_graph_count(graph); object++) {
        for (; edge < graph->first_edges[object + 1]; edge++) {
            if (bits_has(cut, edge))
                note_target(inspection, graph->edges.items[edge]);
            else
                kept++;
        }
        graph->first_edges[object + 1] = kept;
    }
    drop_items(&graph->edges, cut);
    drop_items(&graph->edge_words, cut);
    drop_items(&inspection->snapshot->edge_labels, cut);
}

static void drop_roots(struct inspection *inspection, const uint64_t *cut)
{
    struct heap_root_vector *roots = &inspection->snapshot->graph.roots;
    struct root_name_vector *names = &inspection->snapshot->root_names;
    VECTOR_EACH (root, roots)
        if (bits_has(cut, root - roots->items))
            note_target(inspection, root->edge);
    VECTOR_KEEP(root, roots, !bits_has(cut, root - roots->items));
    VECTOR_KEEP(name, names, !bits_has(cut, name - names->items));
}

struct error *ignored_edges_apply(struct inspection *inspection, const struct text_vector *pointers,
                                  struct error **unmatched)
{
    struct error *error =
        pointers->count ? inspection_prepare(inspection, SNAPSHOT_LABELS, FIELD_BIT(FIELD_LEAK))
                        : NULL;
    if (error || !pointers->count)
        return error;
    const struct heap_graph *graph = &inspection->snapshot->graph;
    AUTO(free) uint64_t *edges = bits_create(graph->edges.count);
    AUTO(free) uint64_t *roots = bits_create(graph->roots.count);
    VECTOR_EACH (pointer, pointers) {
        SCOPED(edge_pattern_deinit)
        struct edge_pattern pattern = edge_pattern_init(inspection, *pointer);
        bool has_edges = mark_edges(&pattern, edges), has_roots = mark_roots(&pattern, roots);
        if (!has_edges && !has_roots && !*unmatched)
            *unmatched = explain_mismatch(&pattern);
    }
    inspection->behind_ignored = bits_create(heap_graph_count(graph));
    drop_edges(inspection, edges);
    drop_roots(inspection, roots);
    INVARIANT(heap_graph_is_valid(graph));
    return NULL;
}
