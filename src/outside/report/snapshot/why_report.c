#include "report/snapshot/why_report.h"

#include <inttypes.h>

#include "report/snapshot/value_text.h"

enum {
    STEP_COLUMNS = 28,
    STEP_BYTES = 100,
    PATH_BYTES = 400,
    LONGEST_SHOWN_RUN = 2,
    MOST_LOST_PATHS = 3
};

static const char *root_kind_name(const struct heap_root *root)
{
    return root->kind == ROOT_REGISTER ? "register" : root->kind == ROOT_STACK ? "stack" : "memory";
}

/* By its own offset or name, where the path's text has one for many. */
static void append_step(const struct inspection *inspection, struct buffer *out,
                        struct route_step step)
{
    uint32_t text = route_step_text(inspection->snapshot, step);
    if (text == STEP_FROM_CLOSURE)
        buffer_format(out, "->");
    else if (text != STEP_INDIRECT)
        step_append_pointer(inspection->recording, out, text);
}

/* Whether a type says what the step is, be it only a `void *`. */
static bool has_name(const struct snapshot *snapshot, struct route_step step)
{
    if (step.source == NO_INDEX)
        return step.edge == NO_INDEX || snapshot->root_names.items[step.edge].is_typed;
    return snapshot_label(snapshot, step.edge) || snapshot_is_closure(snapshot, step.source);
}

/* How many steps from @first on lead to like objects. */
static size_t run_length(const struct inspection *inspection, const struct route_step_vector *steps,
                         size_t first)
{
    const struct classes *classes = &inspection->classes;
    uint32_t class = class_of(classes, inspection->snapshot, steps->items[first].object);
    size_t end = first + 1;
    while (end < steps->count &&
           class_of(classes, inspection->snapshot, steps->items[end].object) == class)
        end++;
    return end - first;
}

static void print_step(struct page *page, const struct inspection *inspection,
                       struct route_step way, size_t columns)
{
    const struct heap_graph *graph = &inspection->snapshot->graph;
    uint32_t object = way.object;
    SCOPED(buffer_deinit) struct buffer step = {0};
    append_step(inspection, &step, way);
    page_plain(page, "    %s", page_name(page, buffer_text(&step), STEP_BYTES));
    if (step.count > columns)
        page_plain(page, "\n    %*s", (int)columns, "");
    page_format(page, INK_FAINT, "%*s  %#14" PRIx64, (int)(columns - min_u64(step.count, columns)),
                "", graph->addresses.items[object]);
    page_plain(page, " %9s  ", text_size(graph->sizes.items[object]).text);
    page_object(page, inspection, object, false);
    value_text_print_short(page, &inspection->values, object);
    page_plain(page, "\n");
}

static size_t widest_step(const struct inspection *inspection, const struct example *example)
{
    SCOPED(buffer_deinit) struct buffer step = {0};
    size_t columns = 0;
    for (size_t i = 0; i < example->steps.count; i++, step.count = 0) {
        append_step(inspection, &step, example->steps.items[i]);
        columns = step.count > STEP_COLUMNS ? columns : max_u64(columns, step.count);
    }
    return columns;
}

/* Of a run of like objects, the first and the last. */
static void print_example(struct page *page, const struct inspection *inspection,
                          const struct example *example, struct why_detail detail)
{
    size_t columns = widest_step(inspection, example);
    uint64_t hidden = 0;
    for (size_t i = 0, run = 0, left = 0; i < example->steps.count; i++, left--) {
        if (!left)
            left = run = detail.has_all_steps ? 1 : run_length(inspection, &example->steps, i);
        hidden += i == MOST_EXAMPLE_STEPS / 2 ? example->skipped : 0;
        if (run > LONGEST_SHOWN_RUN + 1 && left != run && left != 1) {
            hidden++;
            continue;
        }
        if (hidden)
            page_format(page, INK_FAINT, "    ... %s\n", text_counted(hidden, "more step").text);
        hidden = 0;
        print_step(page, inspection, example->steps.items[i], columns);
    }
}

/* What is wrong with a step that has the @grade. It follows the step's name. */
static const char *doubt_of(enum path_grade grade, bool is_named)
{
    if (grade == PATH_WEAK)
        return "is only the runtime's bookkeeping, or a leftover";
    if (grade == PATH_INTERIOR)
        return "points into the middle of a block, or may be left over";
    if (!is_named)
        return "has no type, and may only look like a pointer";
    return grade == PATH_UNSURE ? "points into the middle of a block, which it may not own"
                                : "is a void *, which may never have been set";
}

static void print_doubt(struct page *page, const struct retainers *retainers,
                        const struct example *example, enum path_grade grade)
{
    if (grade == PATH_TYPED)
        return;
    const struct inspection *inspection = retainers->shapes.inspection;
    const struct route_step *weakest =
        VECTOR_FIND(step, &example->steps, route_step_grade(&retainers->order, *step) == grade);
    if (!weakest) {
        page_line(page, INK_DOUBTFUL, "    This path is a guess; --all-steps shows why.");
        return;
    }
    SCOPED(buffer_deinit) struct buffer name = {0};
    append_step(inspection, &name, *weakest);
    page_line(page, INK_DOUBTFUL, "    This path is a guess: %s %s.",
              page_name(page, buffer_text(&name), STEP_BYTES),
              doubt_of(grade, has_name(inspection->snapshot, *weakest)));
}

static void print_other_ways(struct page *page, struct retainers *retainers, uint32_t position,
                             size_t limit)
{
    const struct inspection *inspection = retainers->shapes.inspection;
    SCOPED(example_deinit) struct example own = retainers_example(retainers, position, true);
    SCOPED(other_way_vector_deinit) struct other_way_vector ways = {0};
    other_ways_find(inspection, &own.steps, &ways);
    page_plain(page, ways.count ? "    Other ways to it:\n" : "    No other way leads to it.\n");
    VECTOR_EACH (way, VECTOR_FIRST(&ways, limit)) {
        SCOPED(buffer_deinit) struct buffer text = {0};
        other_way_write(inspection, &own.steps, way, &text);
        page_plain(page, "        %s", page_clipped(page, buffer_text(&text), PATH_BYTES));
        if (way->count > 1)
            page_format(page, INK_FAINT, "  and %s like it", text_count(way->count - 1).text);
        page_line(page, INK_DOUBTFUL, "%s", way->grade == PATH_TYPED ? "" : "  (a guess)");
    }
    if (ways.count > limit)
        page_line(page, INK_FAINT, "        ... %s",
                  text_counted(ways.count - limit, "more way").text);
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

/* The cycle that a lost example starts in, if there is one. Its text goes to @text. */
static struct example cycle_of(const struct inspection *inspection, const struct example *lost,
                               struct why_detail detail, struct buffer *text)
{
    struct example cycle = {0};
    route_find_cycle(inspection, lost->steps.items[0].object, &cycle.steps);
    route_write(inspection, &cycle.steps, text);
    if (!detail.has_all_steps)
        example_shorten(&cycle);
    return cycle;
}

static void print_cycle(struct page *page, const struct inspection *inspection,
                        const struct example *lost, struct why_detail detail)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    SCOPED(example_deinit) struct example cycle = cycle_of(inspection, lost, detail, &text);
    if (!cycle.steps.count) {
        page_plain(page, "    Nothing points to the start of this path.\n");
        return;
    }
    page_plain(
        page, "    It starts in a cycle of %s: %s\n",
        text_counted(cycle.steps.count + cycle.skipped - 1, snapshot_noun(inspection->snapshot))
            .text,
        page_clipped(page, buffer_text(&text), PATH_BYTES));
    print_example(page, inspection, &cycle, detail);
}

static void print_paths(struct page *page, struct retainers *retainers,
                        const struct retainer_vector *paths, struct why_detail detail)
{
    const struct inspection *inspection = retainers->shapes.inspection;
    VECTOR_EACH (retainer, VECTOR_FIRST(paths, detail.limit)) {
        SCOPED(example_deinit)
        struct example example =
            retainers_example(retainers, retainer->example, detail.has_all_steps);
        page_plain(page, "\n");
        print_path(page, retainers, retainer);
        print_example(page, inspection, &example, detail);
        if (retainer->grade == PATH_LOST) {
            print_cycle(page, inspection, &example, detail);
            continue;
        }
        print_doubt(page, retainers, &example, retainer->grade);
        if (detail.has_other_ways)
            print_other_ways(page, retainers, retainer->example, max_u64(detail.limit, 10));
    }
    struct amount rest = {0};
    for (size_t i = detail.limit; i < paths->count; i++)
        amount_add(&rest, paths->items[i].amount);
    if (rest.blocks)
        page_plain(page, "\n... and %s: %s\n",
                   text_counted(paths->count - detail.limit, "more path").text,
                   snapshot_amount(inspection->snapshot, rest).text);
}

void why_text(struct page *page, struct retainers *retainers, struct why_detail detail)
{
    const struct snapshot *snapshot = retainers->shapes.inspection->snapshot;
    if (!retainers->matched.blocks) {
        page_plain(page, "No %s matches.\n", snapshot_noun(snapshot));
        return;
    }
    page_plain(page, "Matched: %s\n", snapshot_amount(snapshot, retainers->matched).text);
    print_paths(page, retainers, &retainers->all, detail);
    if (retainers->ignored.blocks)
        page_plain(page, "\nWith no path but through an ignored pointer: %s\n",
                   snapshot_amount(snapshot, retainers->ignored).text);
    struct amount rest = {retainers->unreached.bytes - retainers->ignored.bytes,
                          retainers->unreached.blocks - retainers->ignored.blocks};
    if (rest.blocks)
        page_format(page, retainers->is_from_roots ? INK_BAD : INK_PLAIN, "\n%s: %s\n",
                    retainers->is_from_roots ? "Lost, with no path from any root"
                                             : "With no path from there",
                    snapshot_amount(snapshot, rest).text);
    if (retainers->all.count)
        detail.limit = min_u64(detail.limit, MOST_LOST_PATHS);
    print_paths(page, retainers, &retainers->lost, detail);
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

static void write_steps(struct json *json, const struct inspection *inspection,
                        const struct example *example)
{
    const struct route_step *steps = example->steps.items;
    json_begin_array(json, "steps");
    if (steps[0].edge != NO_INDEX)
        write_root(json, inspection, steps[0].edge);
    SCOPED(buffer_deinit) struct buffer edge = {0};
    for (size_t i = 0; i < example->steps.count; i++, edge.count = 0) {
        if (i)
            append_step(inspection, &edge, steps[i]);
        json_begin_object(json, NULL);
        json_string(json, "edge", buffer_text(&edge));
        snapshot_json_object(json, inspection, steps[i].object);
        if (example->skipped && i == MOST_EXAMPLE_STEPS / 2)
            json_number(json, "skipped", example->skipped);
        json_end_object(json);
    }
    json_end_array(json);
}

/* A path is called typed if every step has a name, even if that is the name of a `void *`. */
static const char *grade_name(const struct snapshot *snapshot, const struct example *example,
                              enum path_grade grade)
{
    if (grade == PATH_WEAK)
        return "weak";
    if (grade == PATH_TYPED ||
        (!example->skipped && !VECTOR_ANY(step, &example->steps, !has_name(snapshot, *step))))
        return "typed";
    return grade == PATH_INTERIOR ? "interior" : "conservative";
}

static void write_other_ways(struct json *json, struct retainers *retainers, uint32_t position)
{
    const struct inspection *inspection = retainers->shapes.inspection;
    SCOPED(example_deinit) struct example own = retainers_example(retainers, position, true);
    SCOPED(other_way_vector_deinit) struct other_way_vector ways = {0};
    other_ways_find(inspection, &own.steps, &ways);
    JSON_EACH (json, "other_ways", way, &ways) {
        SCOPED(buffer_deinit) struct buffer text = {0};
        other_way_write(inspection, &own.steps, way, &text);
        json_string(json, "text", buffer_text(&text));
        json_string(
            json, "root",
            recording_text(inspection->recording, retainers->order.names.items[way->owner]));
        json_number(json, "pointers", way->count);
        json_bool(json, "guess", way->grade != PATH_TYPED);
    }
}

static void write_head(struct json *json, const struct retainer *retainer)
{
    json_string(json, "text", retainer->text);
    json_number(json, "objects", retainer->amount.blocks);
    json_number(json, "bytes", retainer->amount.bytes);
}

void why_json_paths(struct json *json, struct retainers *retainers, struct why_detail detail)
{
    const struct inspection *inspection = retainers->shapes.inspection;
    JSON_EACH (json, "paths", retainer, VECTOR_FIRST(&retainers->all, detail.limit)) {
        SCOPED(example_deinit)
        struct example example =
            retainers_example(retainers, retainer->example, detail.has_all_steps);
        write_head(json, retainer);
        json_string(json, "grade", grade_name(inspection->snapshot, &example, retainer->grade));
        json_bool(json, "guess", retainer->grade != PATH_TYPED);
        write_steps(json, inspection, &example);
        if (detail.has_other_ways)
            write_other_ways(json, retainers, retainer->example);
    }
}

void why_json_lost(struct json *json, struct retainers *retainers, struct why_detail detail)
{
    const struct inspection *inspection = retainers->shapes.inspection;
    JSON_EACH (json, "lost", retainer, VECTOR_FIRST(&retainers->lost, detail.limit)) {
        SCOPED(example_deinit)
        struct example example =
            retainers_example(retainers, retainer->example, detail.has_all_steps);
        write_head(json, retainer);
        write_steps(json, inspection, &example);
        SCOPED(buffer_deinit) struct buffer text = {0};
        SCOPED(example_deinit) struct example cycle = cycle_of(inspection, &example, detail, &text);
        if (!cycle.steps.count) {
            json_null(json, "cycle");
            continue;
        }
        json_begin_object(json, "cycle");
        json_string(json, "text", buffer_text(&text));
        write_steps(json, inspection, &cycle);
        json_end_object(json);
    }
}
