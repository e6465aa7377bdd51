/* Sums of instruction costs: the rows of `dowse costs`, and the call graph between functions. */
#pragma once

#include "analysis/filter/filter.h"
#include "analysis/sites/frames.h"

/** Zeroed apart from its grain, it asks for everything. */
struct cost_query {
    enum grain grain;
    enum cost_event event; /* what `self` and `inclusive` count; the recording must have it */
    bool by_thread;
    bool
        with_inlined; /* else inlined code counts for the function and line that it is inlined at */
    const bool *selected; /* or NULL: which of the recording's instructions count, then its calls */
};

struct cost_row {
    struct stack_place place;
    uint32_t thread; /* NO_INDEX for all of them */
    uint32_t number; /* its place before any sorting */
    uint64_t self;
    /* With all that it called. A function's activations count once, however they nest. For a
     * module, the same as `self`. */
    uint64_t inclusive;
    uint64_t calls, recursive_calls; /* of a function; by a line or an instruction */
};

/** All the calls from one function to another. */
struct cost_link {
    struct cost_row sum;        /* at the callee; it has no `self` */
    struct stack_place caller;  /* at an end for the kernel */
    struct event_counts events; /* inclusive */
};

DEFINE_VECTOR(cost_row_vector, struct cost_row)
DEFINE_VECTOR(cost_link_vector, struct cost_link)

/** The frame of an instruction that is not inlined. */
static inline struct stack_place cost_outer_place(const struct recording *recording, uint32_t stack)
{
    return (struct stack_place){
        stack, place_location(recording, (struct stack_place){stack, 0})->frame_count - 1};
}

/** In the order of their first instructions, thread by thread. */
void cost_rows_build(const struct recording *recording, const struct cost_query *query,
                     struct cost_row_vector *out);

struct row_events {
    struct event_counts self, inclusive;
};

/** For the @row_count rows of @query, by their numbers: the counts of those @events, a bit for
 * each, that the recording has. The caller frees it. */
struct row_events *cost_rows_events(const struct recording *recording, struct cost_query query,
                                    unsigned events, size_t row_count);

enum cost_order {
    COST_BY_SELF,
    COST_BY_INCLUSIVE,
    COST_BY_CALLS,
    COST_BY_ADDRESS
};

void cost_rows_sort(struct cost_row_vector *rows, enum cost_order order);

/** For each function, the links that lead to it or from it, the most costly first. */
struct cost_graph {
    const struct recording *recording;
    struct cost_link_vector links;
    struct map to, from; /* from a function and a thread to the first such link */
    uint32_t *next_to, *next_from;
};

/** Of @query, only `event` and `by_thread` matter. */
void cost_graph_init(struct cost_graph *graph, const struct recording *recording,
                     const struct cost_query *query);
void cost_graph_deinit(struct cost_graph *graph);

/** The first link to or from the row's function, or NO_INDEX. `next_to` and `next_from` go on. */
uint32_t cost_graph_first(const struct cost_graph *graph, const struct cost_row *row, bool to);

/** Selects what @filter accepts within the functions called @name. Either may be NULL. A call is
 *  judged by its callee at GRAIN_FUNCTION, and else by its site. The caller frees @selected. */
struct error *costs_select(const struct recording *recording, const struct filter *filter,
                           const char *name, enum grain grain, bool **selected);
