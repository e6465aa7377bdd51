/* dowse costs */
#include "cli/reading.h"
#include "report/costs/costs_report.h"

enum {
    TEXT_ROWS = 25,
    TEXT_GRAPHS = 5,
    TEXT_SOURCES = 3
};

struct costs_request {
    struct reading *reading;
    struct cost_query query;
    enum cost_order order;
    const char *function;
    bool has_order, has_graph, has_source;
};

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

static struct error *print_costs(struct costs_request *request)
{
    struct reading *reading = request->reading;
    if (!reading->recording->costs.are_counted)
        return error_new("%s has no instruction counts: 'dowse calls -- PROGRAM' records them",
                         reading->style.path);
    struct cost_listing listing = {.query = &request->query,
                                   .is_selection = reading->filter || request->function};
    reading_cost_rows(reading, request->function, request->query, &listing.rows);
    AUTO(free) struct cost_row *owned = listing.rows.items;
    if (request->function && !reading->filter && !listing.rows.count)
        return error_new("no function called '%s' ran; * and ? are wildcards", request->function);
    cost_rows_sort(&listing.rows, request->order);
    size_t for_text = request->function     ? SIZE_MAX
                      : request->has_source ? TEXT_SOURCES
                      : request->has_graph  ? TEXT_GRAPHS
                                            : TEXT_ROWS;
    listing.shown = min_u64(listing.rows.count, reading_limit(reading, for_text));
    SCOPED(cost_graph_deinit) struct cost_graph graph = {0};
    if (request->has_graph) {
        cost_graph_init(&graph, reading->recording, request->query.by_thread);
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
    struct reading reading = {&costs_command, .grouping.grain = GRAIN_FUNCTION};
    struct costs_request request = {.reading = &reading};
    const struct cli_option options[] = {
        reading_by_option(&reading, "function (the default), line or module"),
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
        reading_depth_option(&reading, "Can only be 1, since costs have no stacks"),
        reading_where_option(&reading,
                             "Only what matches: a filter can test site, module and thread"),
        reading_limit_option(&reading, "Show the first N rows; JSON is complete without it"),
        {0}};
    reading_parse(&reading, argc, argv, options);
    settle_request(&request);
    return reading_finish(&reading, reading_open(&reading, argc, argv) ?: print_costs(&request));
}

const struct command costs_command = {
    .name = "costs",
    .summary = "List where the instructions went",
    .help = "Usage: dowse costs FILE [OPTIONS]\n\n"
            "Lists what 'dowse calls' counted: each function's own instructions, those with all\n"
            "that it called, and its calls.\n",
    .examples = "  dowse costs run.dowse --sort inclusive\n"
                "  dowse costs run.dowse --function parse --source\n"
                "  dowse costs run.dowse --threads --where 'module = libz' --json\n",
    .main = costs_main,
};
