#include "report/costs/costs_report.h"

#include <inttypes.h>
#include <string.h>

#include "report/costs/events_report.h"
#include "report/stack_json.h"

enum {
    SUMMARY_ROWS = 10,
    MOST_LINKS = 12,
    CALLS_COLUMNS = 11,
};

struct cost_table {
    struct page *page;
    const struct cost_listing *listing;
    uint64_t total;
    int width;                     /* of a count of the query's event */
    int event_widths[EVENT_COUNT]; /* 0 for one that has no column */
};

static struct cost_table table_of(struct page *page, const struct cost_listing *listing)
{
    struct event_counts totals = costs_totals(&page->recording->costs);
    uint64_t total = totals.of[listing->query->event];
    struct cost_table table = {page, listing, total,
                               .width =
                                   max_u64(strlen(text_count(total).text), strlen("inclusive"))};
    for (enum cost_event event = 0; event < EVENT_COUNT; event++)
        if (listing->columns >> event & 1)
            table.event_widths[event] =
                max_u64(strlen(text_count(totals.of[event]).text), strlen(cost_event_names[event]));
    return table;
}

static uint64_t selected_total(const struct cost_listing *listing)
{
    return VECTOR_SUM(row, &listing->rows, row->self);
}

void costs_page_totals(struct page *page, const struct cost_listing *listing)
{
    const struct recording *recording = page->recording;
    enum cost_event event = listing->query->event;
    uint64_t total = costs_totals(&recording->costs).of[event];
    uint64_t calls = VECTOR_SUM(call, &recording->costs.calls, call->calls);
    page_format(page, INK_STRONG, "%s", events_amount(total, event).text);
    if (event != EVENT_IR)
        page_plain(page, " (%s)", events_meaning(event));
    page_plain(page, " and %s", text_counted(calls, "call").text);
    if (recording->threads.count > 1)
        page_plain(page, " in %s", text_counted(recording->threads.count, "thread").text);
    if (listing->is_selection)
        page_plain(page, "; %s (%s) in what is selected", text_count(selected_total(listing)).text,
                   text_percent(selected_total(listing), total).text);
    page_plain(page, "\n");
    if (event == EVENT_IR && !listing->is_selection)
        events_page_totals(page);
}

static void print_cost(const struct cost_table *table, uint64_t cost, bool is_there)
{
    page_plain(table->page, "%*s %4s  ", table->width, is_there ? text_count(cost).text : "",
               is_there ? text_percent(cost, table->total).text : "");
}

static void print_heading(const struct cost_table *table)
{
    static const char *const subjects[] = {"instruction", "function", "line", "module"};
    const struct cost_query *query = table->listing->query;
    page_format(table->page, INK_FAINT, "\n%*s       ", table->width, "self");
    if (query->grain != GRAIN_MODULE)
        page_format(table->page, INK_FAINT, "%*s       %*s  ", table->width, "inclusive",
                    CALLS_COLUMNS, query->grain == GRAIN_FUNCTION ? "calls" : "calls made");
    for (enum cost_event event = 0; event < EVENT_COUNT; event++)
        if (table->event_widths[event])
            page_format(table->page, INK_FAINT, "%*s  ", table->event_widths[event],
                        cost_event_names[event]);
    page_format(table->page, INK_FAINT, "%s%s\n", query->by_thread ? "thread  " : "",
                subjects[query->grain]);
}

/* The @events are a row's own, and all that happened within the calls of a link. */
static void print_figures(const struct cost_table *table, const struct cost_row *row, bool has_self,
                          const struct event_counts *events)
{
    const struct cost_query *query = table->listing->query;
    print_cost(table, row->self, has_self);
    if (query->grain != GRAIN_MODULE) {
        bool is_only_recursive = !has_self && !row->inclusive;
        print_cost(table, row->inclusive, !is_only_recursive);
        page_plain(table->page, "%*s  ", CALLS_COLUMNS,
                   row->calls ? text_count(row->calls).text : "");
    }
    for (enum cost_event event = 0; events && event < EVENT_COUNT; event++)
        if (table->event_widths[event])
            page_plain(table->page, "%*s  ", table->event_widths[event],
                       text_count(events->of[event]).text);
    if (query->by_thread)
        page_plain(table->page, "%6u  ", table->page->recording->threads.items[row->thread].number);
}

static void end_line(struct page *page, const struct cost_row *row)
{
    if (row->recursive_calls)
        page_format(page, INK_FAINT, "  [%s recursive]",
                    row->recursive_calls == row->calls ? "all"
                                                       : text_count(row->recursive_calls).text);
    page_plain(page, "\n");
}

/* An instruction has its address in the file, and its distance from its function's entry. */
static void print_address(struct page *page, struct stack_place place)
{
    const struct recording *recording = page->recording;
    uint64_t offset = place_location(recording, place)->offset;
    uint64_t start = place_function(recording, cost_outer_place(recording, place.stack))->start;
    page_plain(page, "0x%-7" PRIx64 " %c0x%-4" PRIx64 " ", offset, offset < start ? '-' : '+',
               offset < start ? start - offset : offset - start);
}

static void print_row(const struct cost_table *table, const struct cost_row *row)
{
    struct page *page = table->page;
    enum grain grain = table->listing->query->grain;
    const struct row_events *events = table->listing->events;
    print_figures(table, row, true, events ? &events[row->number].self : NULL);
    if (grain == GRAIN_STACK)
        print_address(page, row->place);
    page_frame(page, row->place, grain, table->listing->graph ? INK_STRONG : INK_PLAIN);
    if (grain != GRAIN_MODULE && place_is_inlined(page->recording, row->place))
        page_format(page, INK_FAINT, "  [inlined]");
    end_line(page, row);
}

static void print_links(const struct cost_table *table, const struct cost_row *row, bool to)
{
    const struct cost_graph *graph = table->listing->graph;
    const uint32_t *next = to ? graph->next_to : graph->next_from;
    size_t count = 0;
    for (uint32_t i = cost_graph_first(graph, row, to); i != NO_INDEX; i = next[i]) {
        const struct cost_link *link = &graph->links.items[i];
        if (++count > MOST_LINKS && !table->listing->is_selection)
            continue;
        print_figures(table, &link->sum, false, &link->events);
        page_plain(table->page, "  %s ", to ? "<-" : "->");
        if (to && stack_is_end(link->caller.stack))
            page_plain(table->page, "(the kernel)");
        else
            page_frame(table->page, to ? link->caller : link->sum.place, GRAIN_FUNCTION, INK_PLAIN);
        end_line(table->page, &link->sum);
    }
    if (count > MOST_LINKS && !table->listing->is_selection)
        page_format(table->page, INK_FAINT, "%*s     and %s\n", 2 * table->width + 27, "",
                    text_counted(count - MOST_LINKS, to ? "more caller" : "more callee").text);
}

void costs_page_rows(struct page *page, const struct cost_listing *listing)
{
    struct cost_table table = table_of(page, listing);
    if (!listing->rows.count)
        return;
    print_heading(&table);
    uint64_t rest = selected_total(listing);
    for (const struct cost_row *row = listing->rows.items;
         row < listing->rows.items + listing->shown; rest -= row++->self) {
        if (listing->graph && row > listing->rows.items)
            page_plain(page, "\n");
        print_row(&table, row);
        if (listing->graph) {
            print_links(&table, row, true);
            print_links(&table, row, false);
        }
    }
    if (listing->shown < listing->rows.count)
        page_plain(page, "\n... and %s more, with %s (%s).\n",
                   text_count(listing->rows.count - listing->shown).text,
                   events_amount(rest, listing->query->event).text,
                   text_percent(rest, table.total).text);
}

void costs_page_summary(struct page *page)
{
    struct cost_listing listing = {.query = &(struct cost_query){.grain = GRAIN_FUNCTION}};
    cost_rows_build(page->recording, listing.query, &listing.rows);
    cost_rows_sort(&listing.rows, COST_BY_SELF);
    listing.shown = min_u64(listing.rows.count, SUMMARY_ROWS);
    listing.columns = events_shown_by_default(&page->recording->costs.simulation);
    AUTO(free)
    struct row_events *events =
        listing.columns
            ? cost_rows_events(page->recording, *listing.query, listing.columns, listing.rows.count)
            : NULL;
    listing.events = events;
    costs_page_totals(page, &listing);
    costs_page_rows(page, &listing);
    cost_row_vector_deinit(&listing.rows);
}

void costs_json_place(struct json *json, const struct recording *recording,
                      struct stack_place place, enum grain grain)
{
    stack_json_frame_members(json, recording, place, grain);
    uint64_t start = place_function(recording, cost_outer_place(recording, place.stack))->start;
    if (grain == GRAIN_STACK)
        json_address(json, "function_offset", start);
}

static void write_calls(struct json *json, const struct cost_row *row)
{
    json_number(json, "inclusive", row->inclusive);
    json_number(json, "calls", row->calls);
    json_number(json, "recursive_calls", row->recursive_calls);
}

static void write_links(struct json *json, const struct cost_graph *graph,
                        const struct cost_row *row, bool to)
{
    const uint32_t *next = to ? graph->next_to : graph->next_from;
    json_begin_array(json, to ? "callers" : "callees");
    for (uint32_t i = cost_graph_first(graph, row, to); i != NO_INDEX; i = next[i]) {
        const struct cost_link *link = &graph->links.items[i];
        json_begin_object(json, NULL);
        if (to && stack_is_end(link->caller.stack))
            json_null(json, "function");
        else
            costs_json_place(json, graph->recording, to ? link->caller : link->sum.place,
                             GRAIN_FUNCTION);
        write_calls(json, &link->sum);
        if (graph->recording->costs.simulation.parts)
            events_json(json, "inclusive_events", &graph->recording->costs.simulation,
                        &link->events);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_threads(struct json *json, const struct recording *recording,
                          enum cost_event event)
{
    AUTO(free) uint64_t *totals = NEW_ARRAY(uint64_t, recording->threads.count);
    VECTOR_EACH (cost, &recording->costs.instructions)
        totals[cost->thread] += instruction_cost_of(&recording->costs, cost, event);
    JSON_EACH (json, "threads", thread, &recording->threads) {
        json_number(json, "number", thread->number);
        json_string(json, "name", recording_text(recording, thread->name));
        json_number(json, "total", totals[thread - recording->threads.items]);
    }
}

static void write_events(struct json *json, const struct simulation *simulation,
                         const struct cost_listing *listing, const struct cost_row *row)
{
    if (!listing->events) {
        events_json(json, "events", simulation, &(struct event_counts){{row->self}});
        return;
    }
    events_json(json, "events", simulation, &listing->events[row->number].self);
    events_json(json, "inclusive_events", simulation, &listing->events[row->number].inclusive);
}

void costs_json(struct json *json, const struct recording *recording,
                const struct cost_listing *listing)
{
    static const char *const keys[] = {"instructions", "functions", "lines", "modules"};
    const struct cost_query *query = listing->query;
    const struct simulation *simulation = &recording->costs.simulation;
    struct event_counts totals = costs_totals(&recording->costs);
    json_string(json, "event", cost_event_names[query->event]);
    json_number(json, "total", totals.of[query->event]);
    json_number(json, "selected", selected_total(listing));
    events_json(json, "events", simulation, &totals);
    events_json_caches(json, simulation);
    write_threads(json, recording, query->event);
    JSON_EACH (json, keys[query->grain], row, VECTOR_FIRST(&listing->rows, listing->shown)) {
        costs_json_place(json, recording, row->place, query->grain);
        if (query->by_thread)
            json_number(json, "thread", recording->threads.items[row->thread].number);
        json_number(json, "self", row->self);
        if (query->grain != GRAIN_MODULE)
            write_calls(json, row);
        write_events(json, simulation, listing, row);
        if (listing->graph) {
            write_links(json, listing->graph, row, true);
            write_links(json, listing->graph, row, false);
        }
    }
}
