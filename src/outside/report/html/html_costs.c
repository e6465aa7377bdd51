/* The page's data from `calls`. */
#include "report/html/html_writer.h"

#include <math.h>

#include "analysis/costs/cost_rows.h"
#include "report/text.h"

enum {
    MOST_FUNCTIONS = 5000,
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
                         uint64_t left)
{
    size_t count = writer->recording->functions.count;
    AUTO(free) uint64_t *inclusive = NEW_ARRAY(uint64_t, count);
    AUTO(free) bool *is_active = NEW_ARRAY(bool, count);
    struct unfolding unfolding = {writer, .inclusive = inclusive, .is_active = is_active,
                                  .least = left / html_limit(writer, FINEST_SHARE) + 1};
    VECTOR_EACH (row, rows)
        inclusive[function_at(&unfolding, row->place)] = row->inclusive;
    cost_graph_init(&unfolding.graph, writer->recording, false);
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

void html_write_costs(struct html_writer *writer)
{
    struct json *json = &writer->json;
    SCOPED(cost_row_vector_deinit) struct cost_row_vector rows = {0};
    cost_rows_build(writer->recording, &(struct cost_query){.grain = GRAIN_FUNCTION}, &rows);
    cost_rows_sort(&rows, COST_BY_INCLUSIVE);
    size_t shown = min_u64(rows.count, html_limit(writer, MOST_FUNCTIONS));
    json_begin_object(json, "costs");
    json_number(json, "total", costs_total(&writer->recording->costs));
    JSON_EACH (json, "functions", row, VECTOR_FIRST(&rows, shown)) {
        json_number(json, "stack", html_node(writer, row->place, 0));
        json_number(json, "self", row->self);
        json_number(json, "inclusive", row->inclusive);
        json_number(json, "calls", row->calls);
    }
    write_stacks(writer, &rows, costs_total(&writer->recording->costs));
    json_end_object(json);
    if (shown < rows.count)
        html_left_out(writer, "The %s that cost least; 'dowse costs' lists them.",
                      text_counted(rows.count - shown, "function").text);
}
