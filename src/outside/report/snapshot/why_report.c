#include "report/snapshot/why_report.h"

#include <inttypes.h>

enum {
    STEP_COLUMNS = 28,
    PATH_BYTES = 400,
    LONGEST_SHOWN_RUN = 2
};

static const struct {
    const char *name, *words;
} grades[PATH_GRADE_COUNT] = {
    [PATH_TYPED] = {"typed", NULL},
    [PATH_CONSERVATIVE] = {"conservative", NULL},
    [PATH_INTERIOR] = {"interior", "This path rests on a pointer into the middle of a block, or on "
                                   "a word that may be left over."},
    [PATH_WEAK] = {"weak", "Held only by the runtime's bookkeeping."},
};

static const char *root_kind_name(const struct heap_root *root)
{
    return root->kind == ROOT_REGISTER ? "register" : root->kind == ROOT_STACK ? "stack" : "memory";
}

/* By its own offset or name, where the path's text has one for many. */
static void append_step(const struct retainers *retainers, struct buffer *out, uint32_t position)
{
    const struct inspection *inspection = retainers->shapes.inspection;
    const struct object_tree *tree = &retainers->paths.tree;
    uint32_t parent = tree->parents[position], edge = tree->edges[position];
    uint32_t step = edge == NO_INDEX ? STEP_INDIRECT
                    : parent & TREE_TOP
                        ? inspection->snapshot->root_names.items[edge].text
                        : step_of_edge(inspection->snapshot, tree->objects[parent], edge);
    if (step == STEP_FROM_CLOSURE)
        buffer_format(out, "->");
    else if (step != STEP_INDIRECT)
        step_append_pointer(inspection->recording, out, step);
}

/* How many steps from @first on lead to like objects. */
static uint32_t run_length(const struct retainers *retainers, const struct example *example,
                           uint32_t first)
{
    const struct inspection *inspection = retainers->shapes.inspection;
    const uint32_t *objects = retainers->paths.tree.objects, *at = example->positions;
    uint32_t class = class_of(&inspection->classes, inspection->snapshot, objects[at[first]]);
    uint32_t end = first + 1;
    while (end < example->count &&
           class_of(&inspection->classes, inspection->snapshot, objects[at[end]]) == class)
        end++;
    return end - first;
}

static void print_step(struct page *page, const struct retainers *retainers, uint32_t position,
                       size_t columns)
{
    const struct inspection *inspection = retainers->shapes.inspection;
    const struct heap_graph *graph = &inspection->snapshot->graph;
    uint32_t object = retainers->paths.tree.objects[position];
    SCOPED(buffer_deinit) struct buffer step = {0};
    append_step(retainers, &step, position);
    page_plain(page, "    %s", page_name(page, buffer_text(&step), PATH_BYTES));
    if (step.count > columns)
        page_plain(page, "\n    %*s", (int)columns, "");
    page_format(page, INK_FAINT, "%*s  %#14" PRIx64, (int)(columns - min_u64(step.count, columns)),
                "", graph->addresses.items[object]);
    page_plain(page, " %9s  ", text_size(graph->sizes.items[object]).text);
    page_object(page, inspection, object, false);
    page_plain(page, "\n");
}

static size_t widest_step(const struct retainers *retainers, const struct example *example)
{
    SCOPED(buffer_deinit) struct buffer step = {0};
    size_t columns = 0;
    for (uint32_t i = 0; i < example->count; i++, step.count = 0) {
        append_step(retainers, &step, example->positions[i]);
        columns = step.count > STEP_COLUMNS ? columns : max_u64(columns, step.count);
    }
    return columns;
}

/* Of a run of like objects, the first and the last. */
static void print_example(struct page *page, struct retainers *retainers, uint32_t position)
{
    struct example example;
    retainers_example(retainers, position, &example);
    size_t columns = widest_step(retainers, &example);
    uint64_t hidden = 0;
    for (uint32_t i = 0, run = 0, left = 0; i < example.count; i++, left--) {
        if (!left)
            left = run = run_length(retainers, &example, i);
        hidden += i == MOST_EXAMPLE_STEPS / 2 ? example.skipped : 0;
        if (run > LONGEST_SHOWN_RUN + 1 && left != run && left != 1) {
            hidden++;
            continue;
        }
        if (hidden)
            page_format(page, INK_FAINT, "    ... %s\n", text_counted(hidden, "more step").text);
        hidden = 0;
        print_step(page, retainers, example.positions[i], columns);
    }
}

static void print_path(struct page *page, const struct retainers *retainers,
                       const struct retainer *retainer)
{
    page_format(page, INK_STRONG, "%s", page_clipped(page, retainer->text, PATH_BYTES));
    page_plain(page, ": %s\n",
               snapshot_amount(retainers->shapes.inspection->snapshot, retainer->amount).text);
}

void why_text_briefly(struct page *page, const struct retainers *retainers, size_t limit)
{
    for (size_t i = 0; i < retainers->all.count && i < limit; i++) {
        page_plain(page, "    ");
        print_path(page, retainers, &retainers->all.items[i]);
    }
}

void why_text(struct page *page, struct retainers *retainers, size_t limit)
{
    const struct snapshot *snapshot = retainers->shapes.inspection->snapshot;
    if (!retainers->matched.blocks) {
        page_plain(page, "No %s matches.\n", snapshot_noun(snapshot));
        return;
    }
    page_plain(page, "Matched: %s\n", snapshot_amount(snapshot, retainers->matched).text);
    struct amount rest = {0};
    for (size_t i = 0; i < retainers->all.count; i++) {
        const struct retainer *retainer = &retainers->all.items[i];
        if (i >= limit) {
            amount_add(&rest, retainer->amount);
            continue;
        }
        page_plain(page, "\n");
        print_path(page, retainers, retainer);
        print_example(page, retainers, retainer->example);
        if (grades[retainer->grade].words)
            page_format(page, INK_DOUBTFUL, "    %s\n", grades[retainer->grade].words);
    }
    if (rest.blocks)
        page_plain(page, "\n... and %s: %s\n",
                   text_counted(retainers->all.count - limit, "more path").text,
                   snapshot_amount(snapshot, rest).text);
    if (retainers->unreached.blocks)
        page_format(page, retainers->is_from_roots ? INK_BAD : INK_PLAIN, "\n%s: %s\n",
                    retainers->is_from_roots ? "Lost, with no path from any root"
                                             : "With no path from there",
                    snapshot_amount(snapshot, retainers->unreached).text);
}

static void write_root(struct json *json, const struct inspection *inspection, uint32_t index)
{
    const struct heap_root *root = &inspection->snapshot->graph.roots.items[index];
    const struct root_name *name = &inspection->snapshot->root_names.items[index];
    json_begin_object(json, NULL);
    json_string(json, "edge", recording_text(inspection->recording, name->text));
    json_string(json, "label", recording_text(inspection->recording, name->holder));
    if (root->kind == ROOT_REGISTER)
        json_null(json, "address");
    else
        json_address(json, "address", root->address);
    json_number(json, "size", sizeof(uint64_t));
    json_null(json, "src");
    json_string(json, "root", root_kind_name(root));
    json_end_object(json);
}

static void write_steps(struct json *json, struct retainers *retainers, uint32_t position)
{
    const struct inspection *inspection = retainers->shapes.inspection;
    const struct object_tree *tree = &retainers->paths.tree;
    struct example example;
    retainers_example(retainers, position, &example);
    json_begin_array(json, "steps");
    if (tree->edges[example.positions[0]] != NO_INDEX)
        write_root(json, inspection, tree->edges[example.positions[0]]);
    SCOPED(buffer_deinit) struct buffer edge = {0};
    for (uint32_t i = 0; i < example.count; i++, edge.count = 0) {
        if (i)
            append_step(retainers, &edge, example.positions[i]);
        json_begin_object(json, NULL);
        json_string(json, "edge", buffer_text(&edge));
        snapshot_json_object(json, inspection, tree->objects[example.positions[i]]);
        if (example.skipped && i == MOST_EXAMPLE_STEPS / 2)
            json_number(json, "skipped", example.skipped);
        json_end_object(json);
    }
    json_end_array(json);
}

void why_json_paths(struct json *json, struct retainers *retainers, size_t limit)
{
    JSON_EACH (json, "paths", retainer, VECTOR_FIRST(&retainers->all, limit)) {
        json_string(json, "text", retainer->text);
        json_number(json, "objects", retainer->amount.blocks);
        json_number(json, "bytes", retainer->amount.bytes);
        json_string(json, "grade", grades[retainer->grade].name);
        write_steps(json, retainers, retainer->example);
    }
}
