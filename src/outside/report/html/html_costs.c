/* The page's data from `calls`. */
#include "report/html/html_writer.h"

#include <math.h>

#include "analysis/costs/cost_rows.h"
#include "report/costs/events_report.h"

enum {
    MOST_FUNCTIONS = 5000,
    MOST_SITES = 500,
    MOST_FIELDS = 32,
    FINEST_SHARE = 10000, /* a smaller call is drawn as part of its caller */
    DEEPEST = 200,
};

struct unfolding {
    struct html_writer *writer;
    struct cost_graph graph;
    uint64_t *inclusive; /* by function */
    bool *is_active;
    uint64_t least;
};

static uint32_t function_at(const struct unfolding *unfolding, struct stack_place place)
{
    return place_frame(unfolding->writer->recording, place)->function;
}

static void unfold(struct unfolding *unfolding, const struct cost_row *row, uint64_t weight,
                   uint32_t caller, unsigned depth)
{
    const struct cost_graph *graph = &unfolding->graph;
    uint32_t function = function_at(unfolding, row->place);
    uint32_t node = html_node(unfolding->writer, row->place, caller);
    double share = (double)weight / (double)max_u64(unfolding->inclusive[function], weight);
    unfolding->is_active[function] = true;
    for (uint32_t i = cost_graph_first(graph, row, false); i != NO_INDEX && depth < DEEPEST;
         i = graph->next_from[i]) {
        const struct cost_row *callee = &graph->links.items[i].sum;
        uint64_t part = min_u64((uint64_t)fmin((double)callee->inclusive * share, 0x1p63), weight);
        if (part < unfolding->least || unfolding->is_active[function_at(unfolding, callee->place)])
            continue;
        unfold(unfolding, callee, part, node, depth + 1);
        weight -= part;
    }
    unfolding->is_active[function] = false;
    if (weight)
        html_weight(unfolding->writer, node, weight);
}

static void write_stacks(struct html_writer *writer, const struct cost_row_vector *rows,
                         const struct row_events *events, enum cost_event event)
{
    uint64_t left = costs_totals(&writer->recording->costs).of[event];
    size_t count = writer->recording->functions.count;
    AUTO(free) uint64_t *inclusive = NEW_ARRAY(uint64_t, count);
    AUTO(free) bool *is_active = NEW_ARRAY(bool, count);
    struct unfolding unfolding = {writer, .inclusive = inclusive, .is_active = is_active,
                                  .least = left / html_limit(writer, FINEST_SHARE) + 1};
    VECTOR_EACH (row, rows)
        inclusive[function_at(&unfolding, row->place)] = events[row->number].inclusive.of[event];
    cost_graph_init(&unfolding.graph, writer->recording, &(struct cost_query){.event = event});
    json_begin_array(&writer->json, "stacks");
    VECTOR_EACH (link, &unfolding.graph.links) {
        uint64_t weight = stack_is_end(link->caller.stack) ? min_u64(link->sum.inclusive, left) : 0;
        if (weight)
            unfold(&unfolding, &link->sum, weight, 0, 0);
        left -= weight;
    }
    if (left)
        html_weight(writer, html_note(writer, "(in no recorded call)"), left);
    json_end_array(&writer->json);
    cost_graph_deinit(&unfolding.graph);
}

/* The misses that the page shows have a flame graph each. */
static void write_events(struct html_writer *writer, const struct cost_row_vector *rows,
                         const struct row_events *events)
{
    struct json *json = &writer->json;
    const struct costs *costs = &writer->recording->costs;
    struct event_counts totals = costs_totals(costs);
    json_begin_array(json, "events");
    for (enum cost_event event = EVENT_IR + 1; event < EVENT_COUNT; event++) {
        if (!simulation_counts(&costs->simulation, event))
            continue;
        json_begin_object(json, NULL);
        json_string(json, "name", cost_event_names[event]);
        json_string(json, "meaning", events_meaning(event));
        json_number(json, "total", totals.of[event]);
        if (events_shown_by_default(&costs->simulation) >> event & 1)
            write_stacks(writer, rows, events, event);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_data(struct html_writer *writer)
{
    struct json *json = &writer->json;
    SCOPED(miss_groups_deinit) struct miss_groups groups;
    miss_groups_init(&groups, &writer->roles, (struct grouping){GRAIN_LINE, .depth = 1}, EVENT_IR);
    size_t shown = min_u64(groups.groups.count, html_limit(writer, MOST_SITES));
    JSON_EACH (json, "data", group, VECTOR_FIRST(&groups.groups, shown)) {
        json_number(json, "stack", html_node(writer, group->place, 0));
        events_json_misses(json, group->counts);
        JSON_OBJECTS (json, "fields", i, min_u64(range_size(group->parts), MOST_FIELDS)) {
            const struct data_miss *part = &groups.parts.items[group->parts.start + i];
            SCOPED(buffer_deinit) struct buffer name = {0};
            events_append_part(&name, writer->recording, part);
            json_string(json, "name", buffer_text(&name));
            events_json_misses(json, part->counts);
        }
    }
    if (shown < groups.groups.count ||
        VECTOR_ANY(group, &groups.groups, range_size(group->parts) > MOST_FIELDS))
        html_left_out(
            writer,
            "The sites and fields with the fewest misses; 'dowse costs --data' lists them.");
}

void html_write_costs(struct html_writer *writer)
{
    struct json *json = &writer->json;
    SCOPED(cost_row_vector_deinit) struct cost_row_vector rows = {0};
    const struct simulation *simulation = &writer->recording->costs.simulation;
    const struct cost_query query = {.grain = GRAIN_FUNCTION};
    cost_rows_build(writer->recording, &query, &rows);
    AUTO(free)
    struct row_events *events = cost_rows_events(writer->recording, query, UINT32_MAX, rows.count);
    cost_rows_sort(&rows, COST_BY_INCLUSIVE);
    size_t shown = min_u64(rows.count, html_limit(writer, MOST_FUNCTIONS));
    json_begin_object(json, "costs");
    json_number(json, "total", costs_total(&writer->recording->costs));
    JSON_EACH (json, "functions", row, VECTOR_FIRST(&rows, shown)) {
        json_number(json, "stack", html_node(writer, row->place, 0));
        json_number(json, "self", row->self);
        json_number(json, "inclusive", row->inclusive);
        json_number(json, "calls", row->calls);
        if (simulation->parts) {
            events_json(json, "events", simulation, &events[row->number].self);
            events_json(json, "inclusive_events", simulation, &events[row->number].inclusive);
        }
    }
    write_stacks(writer, &rows, events, EVENT_IR);
    write_events(writer, &rows, events);
    write_data(writer);
    json_end_object(json);
    if (shown < rows.count)
        html_left_out(writer, "The %s that cost least; 'dowse costs' lists them.",
                      text_counted(rows.count - shown, "function").text);
}
