/* dowse costs */
#include <string.h>

#include "cli/reading.h"
#include "report/costs/costs_report.h"
#include "report/costs/events_report.h"

enum {
    TEXT_ROWS = 25,
    TEXT_SITES = 10,
    TEXT_GRAPHS = 5,
    TEXT_SOURCES = 3
};

struct costs_request {
    struct reading *reading;
    struct cost_query query;
    enum cost_order order;
    const char *function;
    unsigned columns; /* a bit for each event of --show */
    bool has_order, has_graph, has_source, has_data, has_grain;
};

static void take_columns(void *columns, struct cli_value value)
{
    AUTO(free) char *names = memory_string(value.text);
    for (char *rest = names; (value.text = strsep(&rest, ","));)
        *(unsigned *)columns |= 1U << options_choice(value, cost_event_names);
}

static bool is_data_miss(enum cost_event event)
{
    return event > EVENT_DR && event < EVENT_BC && event != EVENT_DW;
}

static void settle_data_request(struct costs_request *request)
{
    struct reading *reading = request->reading;
    if (reading->filter || request->function || request->has_graph || request->has_source ||
        request->has_order || request->columns || request->query.by_thread ||
        request->query.with_inlined)
        cli_usage_error(&costs_command, "--data goes only with --by, --depth, --event and --limit");
    if (request->query.event != EVENT_IR && !is_data_miss(request->query.event))
        cli_usage_error(&costs_command, "--data is ordered by D1mr, DLmr, D1mw or DLmw");
    if (!request->has_grain && reading->grouping.grain == GRAIN_FUNCTION)
        reading->grouping.grain = GRAIN_LINE;
}

static struct error *print_data(const struct costs_request *request)
{
    struct reading *reading = request->reading;
    if (!(reading->recording->costs.simulation.parts & SIMULATES_BY_SITE))
        return error_new("%s has no misses by allocation site: 'dowse calls --cache-by-site -- "
                         "PROGRAM' records them",
                         reading->style.path);
    SCOPED(roles_deinit)
    struct roles roles = roles_init(reading->recording, reading->style.all_frames);
    SCOPED(miss_groups_deinit) struct miss_groups groups;
    struct grouping grouping = reading_grouping(reading);
    miss_groups_init(&groups, &roles, grouping, request->query.event);
    size_t limit = reading_limit(reading, TEXT_SITES);
    if (reading->json) {
        events_json_data(reading_json(reading), reading->recording, &groups, grouping, limit);
        return NULL;
    }
    struct page *page = reading_page(reading);
    page_warnings(page);
    page_format(page, INK_STRONG, "Misses of D1 in heap blocks: %s\n",
                text_count(groups.in_blocks[DATA_D1MR] + groups.in_blocks[DATA_D1MW]).text);
    events_page_data(page, &groups, grouping, limit);
    page_advice(page);
    return NULL;
}

static void settle_request(struct costs_request *request)
{
    enum grain grain = request->query.grain = request->reading->grouping.grain;
    if (request->reading->grouping.depth > 1)
        cli_usage_error(&costs_command,
                        "costs have a call graph and no stacks, so --depth can only "
                        "be 1; --graph shows callers and callees");
    if ((request->has_graph || request->has_source) && grain != GRAIN_FUNCTION)
        cli_usage_error(&costs_command, "--graph and --source are for rows of functions");
    if (request->has_source && request->reading->json) {
        request->has_source = false;
        grain = request->query.grain = GRAIN_LINE;
    }
    request->has_graph |= request->function && grain == GRAIN_FUNCTION && !request->has_source;
    if (request->function && grain == GRAIN_STACK && !request->has_order)
        request->order = COST_BY_ADDRESS;
}

static void print_text(struct page *page, const struct costs_request *request,
                       const struct cost_listing *listing)
{
    page_warnings(page);
    costs_page_totals(page, listing);
    if (request->has_source) {
        SCOPED(cost_row_vector_deinit) struct cost_row_vector lines = {0};
        struct cost_query by_line = request->query;
        by_line.grain = GRAIN_LINE;
        reading_cost_rows(request->reading, request->function, by_line, &lines);
        costs_page_source(page, listing, &lines);
    } else {
        costs_page_rows(page, listing);
    }
    page_advice(page);
    if (!request->function)
        page_next(page, "One function, line by line", "costs", "--source --function NAME");
}

static struct error *require_events(const struct costs_request *request)
{
    struct error *error = reading_require_event(request->reading, request->query.event);
    for (enum cost_event event = 0; !error && event < EVENT_COUNT; event++)
        if (request->columns >> event & 1)
            error = reading_require_event(request->reading, event);
    return error;
}

/* Sets the `columns` and the `events` of @listing, and returns the latter for the caller to free.
 */
static struct row_events *add_events(const struct costs_request *request,
                                     struct cost_listing *listing)
{
    const struct recording *recording = request->reading->recording;
    const struct simulation *simulation = &recording->costs.simulation;
    bool is_plain = request->query.event == EVENT_IR && !request->has_source;
    if (!simulation->parts)
        return NULL;
    listing->columns = request->columns ?: is_plain ? events_shown_by_default(simulation) : 0;
    struct row_events *events = cost_rows_events(
        recording, request->query, request->reading->json ? UINT32_MAX : listing->columns,
        listing->rows.count);
    listing->events = events;
    return events;
}

static struct error *print_costs(struct costs_request *request)
{
    struct reading *reading = request->reading;
    struct error *error = require_events(request);
    if (error || request->has_data)
        return error ?: print_data(request);
    AUTO(free)
    bool *selected = reading_select_costs(reading, request->function, request->query.grain);
    request->query.selected = selected;
    struct cost_listing listing = {.query = &request->query,
                                   .is_selection = reading->filter || request->function};
    cost_rows_build(reading->recording, &request->query, &listing.rows);
    AUTO(free) struct cost_row *owned = listing.rows.items;
    if (request->function && !reading->filter && !listing.rows.count)
        return error_new("no function called '%s' ran; * and ? are wildcards", request->function);
    AUTO(free) struct row_events *events = add_events(request, &listing);
    cost_rows_sort(&listing.rows, request->order);
    size_t for_text = request->function     ? SIZE_MAX
                      : request->has_source ? TEXT_SOURCES
                      : request->has_graph  ? TEXT_GRAPHS
                                            : TEXT_ROWS;
    listing.shown = min_u64(listing.rows.count, reading_limit(reading, for_text));
    SCOPED(cost_graph_deinit) struct cost_graph graph = {0};
    if (request->has_graph) {
        cost_graph_init(&graph, reading->recording, &request->query);
        listing.graph = &graph;
    }
    if (reading->json)
        costs_json(reading_json(reading), reading->recording, &listing);
    else
        print_text(reading_page(reading), request, &listing);
    return NULL;
}

static int costs_main(int argc, char **argv)
{
    static const char *const orders[] = {"self", "inclusive", "calls", "address", NULL};
    SCOPED(reading_deinit)
    struct reading reading = {&costs_command, .takes_processes = true,
                              .grouping.grain = GRAIN_FUNCTION};
    struct costs_request request = {.reading = &reading};
    struct cli_option by = reading_by_option(&reading, "function (the default), line or module");
    by.flag = &request.has_grain;
    const struct cli_option options[] = {
        by,
        {"--instructions", "Each instruction, with its offset; --by stack is the same",
         .choice = &reading.grouping.grain, .chosen = GRAIN_STACK},
        {"--graph", "Show each function's callers and callees", .flag = &request.has_graph},
        {"--source", "Show each function's source, with the cost of each line",
         .flag = &request.has_source},
        {"--function NAME",
         "Only functions of this name, with their callers and callees. It may have * and ?, or be "
         "FILE+0xOFFSET",
         .text = &request.function},
        {"--inlined", "Give inlined functions rows of their own",
         .flag = &request.query.with_inlined},
        {"--threads", "Keep threads apart", .flag = &request.query.by_thread},
        {"--sort MEASURE", "self (the default), inclusive, calls or address",
         .flag = &request.has_order, .choice = &request.order, .choices = orders},
        {"--event NAME", "Count and sort by an event of a simulation, such as D1mr or Bcm",
         .choice = &request.query.event, .choices = cost_event_names},
        {"--show NAME,...", "Give these events a column each", .take = take_columns,
         .into = &request.columns},
        {"--data", "Data misses by allocation site and field, after 'dowse calls --cache-by-site'",
         .flag = &request.has_data},
        reading_depth_option(&reading,
                             "With --data, name a site by N frames; else it can only be 1"),
        reading_where_option(&reading,
                             "Only what matches: a filter can test site, module and thread"),
        reading_limit_option(&reading, "Show the first N rows; JSON is complete without it"),
        {0}};
    reading_parse(&reading, argc, argv, options);
    (request.has_data ? settle_data_request : settle_request)(&request);
    struct error *error = reading_open(&reading, argc, argv) ?: reading_catch_up(&reading);
    return reading_finish(&reading, error ?: print_costs(&request));
}

const struct command costs_command = {
    .name = "costs",
    .summary = "List where the instructions went",
    .help = "Usage: dowse costs FILE|PID [OPTIONS]\n\n"
            "Lists what 'dowse calls' counted: each function's own instructions, those with all\n"
            "that it called, and its calls. Given the ID of a running 'dowse calls', or of its\n"
            "program, it lists the counts so far.\n",
    .examples = "  dowse costs run.dowse --sort inclusive\n"
                "  dowse costs run.dowse --function parse --source\n"
                "  dowse costs cache.dowse --event D1mr --by line\n"
                "  dowse costs run.dowse --threads --where 'module = libz' --json\n",
    .main = costs_main,
};
