#include "analysis/costs/cost_rows.h"

#include "analysis/filter/matcher.h"
#include "analysis/sites/function_name.h"
#include "base/parallel.h"

/* The row of one thread, while it is summed. */
struct open_row {
    struct cost_row sum;
    uint32_t identity; /* its number, which the threads share */
    /* Of a function that is not inlined. `own` includes what is inlined into it. */
    uint64_t own, outgoing;
    uint64_t own_instructions, instructions_in_calls; /* whatever the query's event */
    uint64_t ceiling; /* with `hosts`: all that the functions cost in which its code lies */
};

DEFINE_VECTOR(open_row_vector, struct open_row)

struct cost_row_builder {
    const struct recording *recording;
    const struct cost_query *query;
    struct map identities, rows_by_identity;
    struct open_row_vector rows;
    uint64_t *thread_totals;
    /* Neighbours mostly have one row. */
    struct identity last_identity;
    struct open_row *last_row;
    /* For rows that are parts of functions: the whole ones, and which of them each row has met. */
    struct cost_row_builder *hosts;
    struct map met_hosts;
};

/* Code that is reached by jumps, as Haskell's is, has no calls that measure it. */
static uint64_t inclusive_of(const struct cost_row_builder *builder, const struct open_row *row)
{
    uint64_t inclusive = row->instructions_in_calls < row->own_instructions
                             ? row->own + row->outgoing
                             : row->sum.inclusive;
    if (builder->hosts && row->ceiling)
        inclusive = min_u64(inclusive, max_u64(row->ceiling, row->sum.self));
    return min_u64(inclusive, builder->thread_totals[row->sum.thread]);
}

/* The row of the function that holds the instruction, or NO_INDEX. */
static uint32_t find_function(const struct cost_row_builder *builder, uint32_t stack,
                              uint32_t thread)
{
    struct stack_place place = cost_outer_place(builder->recording, stack);
    struct identity identity = place_identity(builder->recording, place, GRAIN_FUNCTION);
    return map_find(&builder->rows_by_identity,
                    map_find(&builder->identities, identity.key, identity.subkey), thread);
}

/* In a recursion, one call from a line may lie within another from the same line, and their sum
 * then has some costs twice. Only the figure of a whole function is measured without that. */
static void note_host(struct cost_row_builder *builder, struct open_row *row, uint32_t stack)
{
    const struct cost_row_builder *hosts = builder->hosts;
    uint32_t host = hosts ? find_function(hosts, stack, row->sum.thread) : NO_INDEX;
    if (host != NO_INDEX && map_add(&builder->met_hosts, row - builder->rows.items, host))
        row->ceiling += inclusive_of(hosts, &hosts->rows.items[host]);
}

/* Valid until the next call. */
static struct open_row *row_at(struct cost_row_builder *builder, struct stack_place place,
                               uint32_t thread)
{
    struct identity identity = place_identity(builder->recording, place, builder->query->grain);
    if (builder->last_row && identity_equal(identity, builder->last_identity) &&
        builder->last_row->sum.thread == thread)
        return builder->last_row;
    uint32_t number =
        map_intern(&builder->identities, identity.key, identity.subkey, builder->identities.count);
    struct open_row fresh = {{.place = place, .thread = thread}, .identity = number};
    builder->last_identity = identity;
    builder->last_row =
        open_row_vector_intern(&builder->rows, &builder->rows_by_identity, number, thread, fresh);
    return builder->last_row;
}

static struct stack_place counted_place(const struct cost_row_builder *builder, uint32_t stack)
{
    return builder->query->with_inlined ? (struct stack_place){stack, 0}
                                        : cost_outer_place(builder->recording, stack);
}

/* A function that is inlined into itself counts once. */
static void add_to_inlined(struct cost_row_builder *builder, uint32_t stack, uint32_t thread,
                           uint64_t cost)
{
    const struct recording *recording = builder->recording;
    for (struct stack_place place = counted_place(builder, stack);
         place_is_inlined(recording, place); place.position++) {
        const struct frame *frame = place_frame(recording, place), *inner = frame - place.position;
        while (inner->function != frame->function)
            inner++;
        struct open_row *row = row_at(builder, place, thread);
        row->sum.inclusive += inner == frame ? cost : 0;
        note_host(builder, row, stack);
    }
}

static void add_instruction(struct cost_row_builder *builder, const struct instruction_cost *cost,
                            uint64_t count)
{
    struct open_row *row = row_at(builder, counted_place(builder, cost->stack), cost->thread);
    row->sum.self += count;
    if (builder->query->grain != GRAIN_FUNCTION) {
        row->sum.inclusive += count;
        note_host(builder, row, cost->stack);
        return;
    }
    add_to_inlined(builder, cost->stack, cost->thread, count);
    row = row_at(builder, cost_outer_place(builder->recording, cost->stack), cost->thread);
    note_host(builder, row, cost->stack);
    row->own += count;
    row->own_instructions += cost->count;
}

static void add_calls_to(struct cost_row *row, const struct call_cost *call, uint64_t inclusive)
{
    row->inclusive += inclusive;
    row->calls += call->calls;
    row->recursive_calls += call->recursive_calls;
}

static uint64_t cost_of_call(const struct cost_row_builder *builder, const struct call_cost *call)
{
    return call_cost_of(&builder->recording->costs, call, builder->query->event);
}

static void add_call(struct cost_row_builder *builder, const struct call_cost *call)
{
    enum grain grain = builder->query->grain;
    if (grain == GRAIN_MODULE || (grain != GRAIN_FUNCTION && call->site == NO_INDEX))
        return;
    struct stack_place place = grain == GRAIN_FUNCTION
                                   ? cost_outer_place(builder->recording, call->callee)
                                   : counted_place(builder, call->site);
    struct open_row *row = row_at(builder, place, call->thread);
    add_calls_to(&row->sum, call, cost_of_call(builder, call));
    row->instructions_in_calls += call->inclusive;
}

/* Only for functions that have a row, whichever callees are selected. */
static void add_outgoing(struct cost_row_builder *builder, const struct call_cost *call)
{
    uint32_t row = find_function(builder, call->site, call->thread);
    if (row == NO_INDEX)
        return;
    builder->rows.items[row].outgoing += cost_of_call(builder, call);
    add_to_inlined(builder, call->site, call->thread, cost_of_call(builder, call));
}

static void join_threads(struct cost_row_builder *builder, struct cost_row_vector *out)
{
    SCOPED(map_deinit) struct map joined = {0};
    VECTOR_EACH (row, &builder->rows) {
        uint32_t thread = builder->query->by_thread ? row->sum.thread : NO_INDEX;
        struct cost_row *sum = cost_row_vector_intern(
            out, &joined, row->identity, thread,
            (struct cost_row){row->sum.place, .thread = thread, .number = out->count});
        sum->self += row->sum.self;
        sum->inclusive += inclusive_of(builder, row);
        sum->calls += row->sum.calls;
        sum->recursive_calls += row->sum.recursive_calls;
    }
}

static void builder_deinit(struct cost_row_builder *builder)
{
    map_deinit(&builder->identities);
    map_deinit(&builder->rows_by_identity);
    map_deinit(&builder->met_hosts);
    open_row_vector_deinit(&builder->rows);
    free(builder->thread_totals);
}

static void sum_rows(struct cost_row_builder *builder)
{
    const struct costs *costs = &builder->recording->costs;
    const struct cost_query *query = builder->query;
    builder->thread_totals = NEW_ARRAY(uint64_t, builder->recording->threads.count);
    VECTOR_EACH (cost, &costs->instructions) {
        uint64_t count = instruction_cost_of(costs, cost, query->event);
        builder->thread_totals[cost->thread] += count;
        if (!query->selected || query->selected[cost - costs->instructions.items])
            add_instruction(builder, cost, count);
    }
    VECTOR_EACH (call, &costs->calls)
        if (!query->selected ||
            query->selected[costs->instructions.count + (call - costs->calls.items)])
            add_call(builder, call);
    VECTOR_EACH (call, &costs->calls)
        if (query->grain == GRAIN_FUNCTION && call->site != NO_INDEX)
            add_outgoing(builder, call);
}

void cost_rows_build(const struct recording *recording, const struct cost_query *query,
                     struct cost_row_vector *out)
{
    const struct cost_query whole = {.grain = GRAIN_FUNCTION, .event = query->event};
    SCOPED(builder_deinit) struct cost_row_builder hosts = {recording, .query = &whole};
    SCOPED(builder_deinit) struct cost_row_builder builder = {recording, .query = query};
    if (query->grain == GRAIN_FUNCTION ? query->with_inlined : query->grain != GRAIN_MODULE) {
        sum_rows(&hosts);
        builder.hosts = &hosts;
    }
    sum_rows(&builder);
    join_threads(&builder, out);
}

struct events_job {
    const struct recording *recording;
    struct cost_query query;
    unsigned events;
    struct row_events *out;
};

/* Which rows there are does not depend on the event. */
static void build_for_event(void *context, size_t event)
{
    const struct events_job *job = context;
    if (!(job->events >> event & 1) || !simulation_counts(&job->recording->costs.simulation, event))
        return;
    struct cost_query query = job->query;
    query.event = event;
    SCOPED(cost_row_vector_deinit) struct cost_row_vector rows = {0};
    cost_rows_build(job->recording, &query, &rows);
    VECTOR_EACH (row, &rows) {
        job->out[row->number].self.of[event] = row->self;
        job->out[row->number].inclusive.of[event] = row->inclusive;
    }
}

struct row_events *cost_rows_events(const struct recording *recording, struct cost_query query,
                                    unsigned events, size_t row_count)
{
    struct events_job job = {recording, query, events, NEW_ARRAY(struct row_events, row_count)};
    parallel_for(EVENT_COUNT, build_for_event, &job);
    return job.out;
}

static uint64_t figure_of(const struct cost_row *row, enum cost_order order)
{
    const uint64_t figures[] = {row->self, row->inclusive, row->calls, 0};
    return figures[order];
}

static int compare_rows(const void *first, const void *second, void *order)
{
    const struct cost_row *a = first, *b = second;
    enum cost_order by = *(const enum cost_order *)order;
    return compare_u64(figure_of(b, by), figure_of(a, by))
               ?: compare_u64(a->place.stack, b->place.stack)
               ?: compare_u64(b->place.position, a->place.position)
               ?: compare_u64(a->thread, b->thread);
}

void cost_rows_sort(struct cost_row_vector *rows, enum cost_order order)
{
    if (rows->count)
        qsort_r(rows->items, rows->count, sizeof *rows->items, compare_rows, &order);
}

static uint32_t function_at(const struct recording *recording, struct stack_place place)
{
    return stack_is_end(place.stack) ? NO_INDEX : place_frame(recording, place)->function;
}

static int compare_links(const void *first, const void *second)
{
    const struct cost_link *a = first, *b = second;
    return compare_u64(b->sum.inclusive, a->sum.inclusive)
               ?: compare_u64(b->sum.calls, a->sum.calls)
               ?: compare_u64(a->sum.place.stack, b->sum.place.stack)
               ?: compare_u64(a->caller.stack, b->caller.stack);
}

static void sum_links(struct cost_graph *graph, const struct cost_query *query)
{
    const struct recording *recording = graph->recording;
    SCOPED(map_deinit) struct map known = {0};
    VECTOR_EACH (call, &recording->costs.calls) {
        struct cost_link link = {.sum = {.place = cost_outer_place(recording, call->callee),
                                         .thread = query->by_thread ? call->thread : NO_INDEX},
                                 .caller = call->site == NO_INDEX
                                               ? (struct stack_place){STACK_COMPLETE, 0}
                                               : cost_outer_place(recording, call->site)};
        uint64_t key = (uint64_t)function_at(recording, link.caller) << 32 |
                       function_at(recording, link.sum.place);
        struct cost_link *sum =
            cost_link_vector_intern(&graph->links, &known, key, link.sum.thread, link);
        add_calls_to(&sum->sum, call, call_cost_of(&recording->costs, call, query->event));
        event_counts_add_call(&sum->events, &recording->costs, call);
    }
    VECTOR_SORT(&graph->links, compare_links);
}

/* Returns, for each link, the next with the same callee or caller. */
static uint32_t *chain_links(const struct cost_graph *graph, struct map *firsts, bool to)
{
    uint32_t *next = NEW_ARRAY(uint32_t, graph->links.count);
    AUTO(free) uint32_t *lasts = NEW_ARRAY(uint32_t, graph->links.count);
    for (uint32_t i = 0; i < graph->links.count; i++) {
        const struct cost_link *link = &graph->links.items[i];
        uint32_t first =
            map_intern(firsts, function_at(graph->recording, to ? link->sum.place : link->caller),
                       link->sum.thread, i);
        if (first != i)
            next[lasts[first]] = i;
        lasts[first] = i;
        next[i] = NO_INDEX;
    }
    return next;
}

void cost_graph_init(struct cost_graph *graph, const struct recording *recording,
                     const struct cost_query *query)
{
    *graph = (struct cost_graph){.recording = recording};
    sum_links(graph, query);
    graph->next_to = chain_links(graph, &graph->to, true);
    graph->next_from = chain_links(graph, &graph->from, false);
}

void cost_graph_deinit(struct cost_graph *graph)
{
    cost_link_vector_deinit(&graph->links);
    map_deinit(&graph->to);
    map_deinit(&graph->from);
    free(graph->next_to);
    free(graph->next_from);
}

uint32_t cost_graph_first(const struct cost_graph *graph, const struct cost_row *row, bool to)
{
    return map_find(to ? &graph->to : &graph->from, function_at(graph->recording, row->place),
                    row->thread);
}

static bool *choose_functions(const struct recording *recording, const char *name)
{
    bool *chosen = NEW_ARRAY(bool, recording->functions.count);
    VECTOR_EACH (function, &recording->functions) {
        const char *own = recording_text(recording, function->name);
        const char *symbol = recording_text(recording, function->symbol);
        uint64_t offset;
        chosen[function - recording->functions.items] =
            !name || (own && name_is_chosen(own, name)) ||
            (symbol && name_is_chosen(symbol, name)) ||
            (function->generic_name &&
             name_is_chosen(recording_text(recording, function->generic_name), name)) ||
            (name_is_offset_in(name, module_path(recording, function->module), &offset) &&
             offset == function->start);
    }
    return chosen;
}

static bool has_chosen_frame(const struct recording *recording, const bool *chosen, uint32_t stack)
{
    for (struct stack_place place = {stack, 0}; place.stack == stack;
         place = place_caller(recording, place))
        if (chosen[place_frame(recording, place)->function])
            return true;
    return false;
}

/* The matcher judges sites, so each run of instructions with the same frames becomes one. */
static uint32_t site_for(struct recording *view, uint32_t stack, uint32_t thread)
{
    const struct site *last = view->sites.count ? &view->sites.items[view->sites.count - 1] : NULL;
    if (last && last->thread == thread &&
        place_frame(view, (struct stack_place){last->stack, 0}) ==
            place_frame(view, (struct stack_place){stack, 0}))
        return view->sites.count - 1;
    return site_vector_push(&view->sites, (struct site){.stack = stack, .thread = thread});
}

struct error *costs_select(const struct recording *recording, const struct filter *filter,
                           const char *name, enum grain grain, bool **selected)
{
    const struct costs *costs = &recording->costs;
    size_t count = costs->instructions.count + costs->calls.count;
    *selected = NEW_ARRAY(bool, count);
    struct recording view = *recording;
    view.sites = (struct site_vector){0};
    SCOPED(u32_vector_deinit) struct u32_vector sites = {0};
    VECTOR_EACH (cost, &costs->instructions)
        u32_vector_push(&sites, site_for(&view, cost->stack, cost->thread));
    VECTOR_EACH (call, &costs->calls) {
        bool by_callee = grain == GRAIN_FUNCTION || call->site == NO_INDEX;
        u32_vector_push(&sites,
                        site_for(&view, by_callee ? call->callee : call->site, call->thread));
    }
    AUTO(free) struct site *owned = view.sites.items;
    AUTO(matcher_destroy) struct matcher *matcher = NULL;
    struct error *error = filter ? matcher_create(filter, &view, STACK_FIELDS, &matcher) : NULL;
    AUTO(free) bool *chosen = choose_functions(recording, name);
    for (size_t i = 0; !error && i < count; i++)
        (*selected)[i] =
            has_chosen_frame(recording, chosen, owned[sites.items[i]].stack) &&
            (!matcher || matcher_accepts(matcher, &(struct subject){.site = sites.items[i]}));
    return error;
}
