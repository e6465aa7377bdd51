#include "cli/explorer.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "analysis/sites/totals.h"
#include "base/bits.h"
#include "report/snapshot/census_report.h"
#include "report/snapshot/holders_report.h"
#include "report/snapshot/value_text.h"
#include "report/snapshot/why_report.h"

enum {
    LISTED_AT_ONCE = 20,
    MOST_PATHS = 5,
    MOST_ROWS = 15
};

static const char spaces[] = " \t\r\n";

static uint32_t current(const struct explorer *explorer)
{
    return explorer->trail.items[explorer->trail.count - 1];
}

static struct error *show_next(struct explorer *explorer)
{
    size_t count = explorer->listed.count,
           at_once = reading_limit(explorer->reading, LISTED_AT_ONCE);
    if (explorer->shown == count)
        page_plain(explorer->page, "None.\n");
    size_t end = explorer->shown + min_u64(count - explorer->shown, at_once);
    object_text_list(explorer->page, explorer->inspection, explorer->listed.items,
                     (struct range){explorer->shown, end});
    explorer->shown = end;
    if (end < count)
        page_format(explorer->page, INK_FAINT, "... and %s others: type 'more'\n",
                    text_count(count - end).text);
    return NULL;
}

static struct error *show_more(struct explorer *explorer)
{
    if (explorer->listed.count)
        return show_next(explorer);
    page_plain(explorer->page, "There is no list yet.\n");
    return NULL;
}

static void begin_list(struct explorer *explorer)
{
    explorer->listed.count = explorer->shown = 0;
}

static int compare_items(const void *left, const void *right, void *context)
{
    const struct inspection *inspection = context;
    const struct listed_object *a = left, *b = right;
    return compare_u64(inspection_value(inspection, b->object, FIELD_RETAINED),
                       inspection_value(inspection, a->object, FIELD_RETAINED))
               ?: compare_u64(a->object, b->object);
}

static struct error *end_list(struct explorer *explorer)
{
    if (explorer->listed.count > 1)
        qsort_r(explorer->listed.items, explorer->listed.count, sizeof *explorer->listed.items,
                compare_items, explorer->inspection);
    return show_next(explorer);
}

static void list(struct explorer *explorer, uint32_t object, uint32_t step)
{
    listed_object_vector_push(&explorer->listed, (struct listed_object){object, step});
}

static struct error *list_roots_in(struct explorer *explorer, const uint64_t *chosen)
{
    const struct snapshot *snapshot = explorer->inspection->snapshot;
    begin_list(explorer);
    for (size_t i = 0; i < snapshot->graph.roots.count; i++)
        if (!chosen || bits_has(chosen, i))
            list(explorer, edge_object(snapshot->graph.roots.items[i].edge),
                 snapshot->root_names.items[i].text);
    return end_list(explorer);
}

static struct error *list_roots(struct explorer *explorer)
{
    const char *operand = explorer->operand;
    AUTO(free) uint64_t *chosen = *operand ? roots_named(explorer->inspection, operand) : NULL;
    if (*operand && !chosen)
        return error_new("no root that points into the heap is called '%s'", operand);
    return list_roots_in(explorer, chosen);
}

static struct error *list_held(struct explorer *explorer)
{
    const struct snapshot *snapshot = explorer->inspection->snapshot;
    const struct heap_graph *graph = &snapshot->graph;
    uint32_t object = current(explorer);
    begin_list(explorer);
    for (uint32_t i = graph->first_edges[object]; i < graph->first_edges[object + 1]; i++)
        list(explorer, edge_object(graph->edges.items[i]), step_of_edge(snapshot, object, i));
    page_plain(explorer->page, "It points to%s\n", explorer->listed.count ? ":" : " nothing.");
    return explorer->listed.count ? end_list(explorer) : NULL;
}

static struct error *list_holding(struct explorer *explorer)
{
    const struct snapshot *snapshot = explorer->inspection->snapshot;
    const struct heap_graph *graph = &snapshot->graph;
    uint32_t object = current(explorer);
    size_t root_count = 0;
    for (size_t i = 0; i < graph->roots.count; i++) {
        if (edge_object(graph->roots.items[i].edge) != object || ++root_count > LISTED_AT_ONCE)
            continue;
        page_plain(explorer->page, "The root %s points to it.\n",
                   page_string(explorer->page, snapshot->root_names.items[i].text));
    }
    if (root_count > LISTED_AT_ONCE)
        page_plain(explorer->page, "So do %s.\n",
                   text_counted(root_count - LISTED_AT_ONCE, "other root").text);
    begin_list(explorer);
    for (uint32_t source = 0; source < heap_graph_count(graph); source++)
        for (uint32_t i = graph->first_edges[source]; i < graph->first_edges[source + 1]; i++)
            if (edge_object(graph->edges.items[i]) == object)
                list(explorer, source, step_of_edge(snapshot, source, i));
    page_plain(explorer->page, "%s\n",
               explorer->listed.count ? "These point to it:" : "No object points to it.");
    return explorer->listed.count ? end_list(explorer) : NULL;
}

static struct error *visit(struct explorer *explorer, uint32_t object)
{
    u32_vector_push(&explorer->trail, object);
    object_text_describe(explorer->page, explorer->inspection, object);
    if (explorer->inspection->values.starts)
        value_text_print(explorer->page, &explorer->inspection->values, object);
    return list_held(explorer);
}

static struct error *go_to_address(struct explorer *explorer, uint64_t address)
{
    const struct heap_graph *graph = &explorer->inspection->snapshot->graph;
    uint32_t after = heap_graph_first_from(graph, address + 1);
    if (!after ||
        address - graph->addresses.items[after - 1] >= max_u64(graph->sizes.items[after - 1], 1))
        return error_new("no object is at %#" PRIx64, address);
    return visit(explorer, after - 1);
}

static struct error *go(struct explorer *explorer)
{
    const char *operand = explorer->operand;
    char *end;
    bool is_address = strncasecmp(operand, "0x", 2) == 0;
    uint64_t number = strtoull(operand, &end, is_address ? 16 : 10);
    if (isdigit((unsigned char)*operand) && !*end) {
        if (is_address)
            return go_to_address(explorer, number);
        if (number < 1 || number > explorer->shown)
            return error_new("the last list has no number %s", operand);
        return visit(explorer, explorer->listed.items[number - 1].object);
    }
    const struct heap_root_vector *roots = &explorer->inspection->snapshot->graph.roots;
    AUTO(free) uint64_t *chosen = roots_named(explorer->inspection, operand);
    if (!chosen)
        return error_new("'%s' is no command, number, address or root; type 'help'", operand);
    size_t count = 0, last = 0;
    for (size_t i = 0; i < roots->count; i++) {
        count += bits_has(chosen, i);
        last = bits_has(chosen, i) ? i : last;
    }
    return count == 1 ? visit(explorer, edge_object(roots->items[last].edge))
                      : list_roots_in(explorer, chosen);
}

static struct error *go_back(struct explorer *explorer)
{
    if (explorer->trail.count < 2)
        return error_new("this is the first object that was gone to");
    explorer->trail.count -= 2;
    return visit(explorer, explorer->trail.items[explorer->trail.count]);
}

static struct error *go_up(struct explorer *explorer)
{
    const struct dominators *dominators = &explorer->inspection->dominators;
    uint32_t parent = dominators->tree.parents[dominators->positions[current(explorer)]];
    if (!(parent & TREE_TOP))
        return visit(explorer, dominators->tree.objects[parent]);
    page_plain(explorer->page, "No object retains it. Its holder is %s.\n",
               page_string(explorer->page, dominators->holders.items[parent & ~TREE_TOP].name));
    return NULL;
}

/* Prepares the @fields. If the snapshot cannot answer one, the error begins "cannot @verb". */
static struct error *require(struct explorer *explorer, uint32_t fields, const char *verb)
{
    struct error *error = inspection_prepare(explorer->inspection, 0, fields);
    if (error)
        return error;
    AUTO(error_destroy) struct error *lack = inspection_check(explorer->inspection, fields);
    return lack ? error_new("cannot %s %s", verb, lack->message) : NULL;
}

/* An empty @text leaves @out as it is. */
static struct error *select_objects(struct explorer *explorer, const char *text,
                                    struct selection *out)
{
    AUTO(filter_destroy) struct filter *filter = NULL;
    if (!*text)
        return NULL;
    struct error *error =
        filter_parse(text, &filter) ?: require(explorer, filter->fields, "filter by");
    if (!error)
        *out = inspection_select(explorer->inspection, filter);
    return error;
}

static struct error *find(struct explorer *explorer)
{
    SCOPED(selection_deinit) struct selection selection = {0};
    struct error *error =
        select_objects(explorer, *explorer->operand ? explorer->operand : "true", &selection);
    if (error)
        return error;
    begin_list(explorer);
    for (uint32_t object = 0; explorer->listed.count < selection.amount.blocks; object++)
        if (bits_has(selection.objects, object))
            list(explorer, object, STEP_INDIRECT);
    return end_list(explorer);
}

static struct error *explain(struct explorer *explorer)
{
    const char *operand = explorer->operand;
    SCOPED(selection_deinit) struct selection selection = {0};
    if (!*operand && !explorer->trail.count)
        return error_new("give a filter, or go to an object first");
    if (!*operand)
        selection = selection_of_object(explorer->inspection->snapshot, current(explorer));
    struct error *error = select_objects(explorer, operand, &selection);
    if (error)
        return error;
    SCOPED(retainers_deinit) struct retainers retainers;
    retainers_init(&retainers, explorer->inspection, &selection, (struct path_ends){0});
    why_text(explorer->page, &retainers, (struct why_detail){.limit = MOST_PATHS});
    return NULL;
}

static struct error *show_holders(struct explorer *explorer)
{
    SCOPED(selection_deinit) struct selection selection = {0};
    struct error *error = select_objects(explorer, explorer->operand, &selection);
    if (error)
        return error;
    SCOPED(holder_tree_deinit) struct holder_tree tree;
    holder_tree_init_owned(&tree, explorer->inspection, selection.objects);
    holders_text(explorer->page, &tree, holders_cut_for_text(&tree));
    return NULL;
}

static struct error *print_census(struct explorer *explorer, char *keys, const uint64_t *counted)
{
    SCOPED(census_deinit) struct census census = {0};
    struct error *error = inspecting_parse_keys(keys, &census);
    if (!census.key_count)
        census.fields[census.key_count++] = inspection_default_key(explorer->inspection);
    if (!error)
        error = require(explorer, census_fields(&census), "group by");
    if (error)
        return error;
    census_add_objects(&census, explorer->inspection, counted);
    census_rank(&census);
    census_text(explorer->page, &census, MOST_ROWS);
    return NULL;
}

static struct error *show_census(struct explorer *explorer)
{
    const char *operand = explorer->operand;
    size_t length = strcspn(operand, spaces);
    AUTO(free) char *keys = memory_format("%.*s", (int)length, operand);
    SCOPED(selection_deinit) struct selection selection = {0};
    struct error *error =
        select_objects(explorer, operand + length + strspn(operand + length, spaces), &selection);
    return error ?: print_census(explorer, keys, selection.objects);
}

static struct error *show_retained(struct explorer *explorer)
{
    const struct dominators *dominators = &explorer->inspection->dominators;
    const struct object_tree *tree = &dominators->tree;
    AUTO(free) uint64_t *retained = bits_create(tree->count);
    bits_add(retained, current(explorer));
    for (uint32_t node = dominators->positions[current(explorer)]; node < tree->count; node++)
        if (!(tree->parents[node] & TREE_TOP) &&
            bits_has(retained, tree->objects[tree->parents[node]]))
            bits_add(retained, tree->objects[node]);
    AUTO(free) char *keys = memory_string(explorer->operand);
    return print_census(explorer, keys, retained);
}

static struct error *show_bytes(struct explorer *explorer)
{
    const struct values *values = &explorer->inspection->values;
    if (!values->starts)
        return error_new("the snapshot has no data: take it with --contents");
    object_text_dump(explorer->page, values_of_object(values, current(explorer)));
    return NULL;
}

static struct error *show_data(struct explorer *explorer)
{
    const struct values *values = &explorer->inspection->values;
    if (values->starts && value_text_print(explorer->page, values, current(explorer)))
        return NULL;
    return show_bytes(explorer);
}

static struct error *quit(struct explorer *explorer)
{
    explorer->has_ended = true;
    return NULL;
}

static struct error *show_help(struct explorer *explorer);

enum operand {
    OPERAND_NONE,
    OPERAND_ROOT,
    OPERAND_FIELDS
};

static const struct verb {
    const char *name, *usage, *meaning; /* one with no meaning is another name for the one before */
    struct error *(*run)(struct explorer *explorer);
    enum operand operand;
    bool needs_object;
} verbs[] = {
    {"go", "N|ADDRESS|ROOT", "Go to an object; the word 'go' may be left out", go, OPERAND_ROOT,
     false},
    {"out", "", "List what it points to", list_held, OPERAND_NONE, true},
    {"in", "", "List what points to it", list_holding, OPERAND_NONE, true},
    {"up", "", "Go to the object that retains it", go_up, OPERAND_NONE, true},
    {"back", "", "Go to the object before", go_back, OPERAND_NONE, true},
    {"retains", "[KEY]", "Count what it retains", show_retained, OPERAND_FIELDS, true},
    {"data", "", "Show its value, in a snapshot with --contents", show_data, OPERAND_NONE, true},
    {"bytes", "", "The same in hexadecimal", show_bytes, OPERAND_NONE, true},
    {"why", "[FILTER]", "Show the path to it, or to what matches", explain, OPERAND_FIELDS, false},
    {"roots", "[ROOT]", "List what the roots point to", list_roots, OPERAND_ROOT, false},
    {"find", "FILTER", "List the objects that match", find, OPERAND_FIELDS, false},
    {"more", "", "Go on with the last list", show_more, OPERAND_NONE, false},
    {"holders", "[FILTER]", "As 'dowse holders'", show_holders, OPERAND_FIELDS, false},
    {"census", "[KEY [FILTER]]", "As 'dowse census'", show_census, OPERAND_FIELDS, false},
    {"help", "", "This list", show_help, OPERAND_NONE, false},
    {"quit", "", "End; so does Ctrl-D", quit, OPERAND_NONE, false},
    {"exit", "", NULL, quit, OPERAND_NONE, false},
};

static struct error *show_help(struct explorer *explorer)
{
    for (const struct verb *verb = verbs; verb < verbs + ARRAY_COUNT(verbs); verb++)
        if (verb->meaning)
            page_plain(explorer->page, "  %s %-*s%s\n", verb->name, 24 - (int)strlen(verb->name),
                       verb->usage, verb->meaning);
    return NULL;
}

static const struct verb *find_verb(const char *word)
{
    size_t length = strcspn(word, spaces);
    for (const struct verb *verb = verbs; verb < verbs + ARRAY_COUNT(verbs); verb++)
        if (strlen(verb->name) == length && strncasecmp(verb->name, word, length) == 0)
            return verb;
    return NULL;
}

struct error *explorer_run(struct explorer *explorer, const char *line)
{
    AUTO(free) char *words = memory_string(line + strspn(line, spaces));
    for (size_t length = strlen(words); length && strchr(spaces, words[length - 1]);)
        words[--length] = '\0';
    if (!*words || *words == '#')
        return NULL;
    const struct verb *verb = find_verb(words);
    const char *operand = verb ? words + strlen(verb->name) : words;
    if (verb && verb->needs_object && !explorer->trail.count)
        return error_new("go to an object first: type a number from a list, an address or a root");
    explorer->page = reading_page(explorer->reading);
    explorer->operand = operand + strspn(operand, spaces);
    struct error *error = (verb ? verb->run : go)(explorer);
    reading_write(explorer->reading);
    return error;
}

static void add_string(const struct explorer *explorer, struct text_vector *out, uint32_t string)
{
    if (string)
        text_vector_push(out, recording_text(explorer->reading->recording, string));
}

static void complete_value(const struct explorer *explorer, enum field field,
                           struct text_vector *out)
{
    const struct snapshot *snapshot = explorer->inspection->snapshot;
    for (size_t i = 0; field == FIELD_LEAK && i < LEAK_KIND_COUNT; i++)
        text_vector_push(out, leak_kind_names[i]);
    for (size_t i = 0;
         (field == FIELD_HOLDER || field == FIELD_OWNER) && i < snapshot->root_names.count; i++)
        add_string(explorer, out, snapshot->root_names.items[i].holder);
    for (size_t i = 0; field == FIELD_SITE && i < explorer->reading->recording->functions.count;
         i++)
        add_string(explorer, out, explorer->reading->recording->functions.items[i].name);
    VECTOR_EACH (type, &snapshot->types)
        add_string(explorer, out,
                   field == FIELD_TYPE          ? type->name
                   : field == FIELD_CONSTRUCTOR ? type->constructor
                   : field == FIELD_CLOSURE     ? type->closure
                                                : NO_STRING);
}

/* The field before the operator that ends the text; FIELD_COUNT if it does not end in one. */
static enum field field_before(const char *line, size_t length)
{
    bool has_operator = false;
    for (; length && strchr(" =!~\"'", line[length - 1]); length--)
        has_operator |= line[length - 1] != ' ';
    enum field field = 0;
    for (; field < FIELD_COUNT && has_operator; field++) {
        size_t name_length = strlen(field_name(field));
        if (length >= name_length &&
            strncasecmp(line + length - name_length, field_name(field), name_length) == 0)
            return field;
    }
    return FIELD_COUNT;
}

void explorer_complete(const struct explorer *explorer, const char *line, size_t length,
                       struct text_vector *out)
{
    size_t indent = strspn(line, spaces);
    const struct verb *verb = indent < length ? find_verb(line + indent) : NULL;
    for (size_t i = 0; indent >= length && i < ARRAY_COUNT(verbs); i++)
        text_vector_push(out, verbs[i].name);
    if (indent >= length || (verb && verb->operand == OPERAND_ROOT))
        complete_value(explorer, FIELD_HOLDER, out);
    if (!verb || verb->operand != OPERAND_FIELDS)
        return;
    enum field field = field_before(line, length);
    if (field != FIELD_COUNT)
        complete_value(explorer, field, out);
    for (enum field name = 0; field == FIELD_COUNT && name < FIELD_COUNT; name++)
        if (name != FIELD_BYTES && name != FIELD_BLOCKS)
            text_vector_push(out, field_name(name));
}

void explorer_deinit(struct explorer *explorer)
{
    u32_vector_deinit(&explorer->trail);
    listed_object_vector_deinit(&explorer->listed);
}
