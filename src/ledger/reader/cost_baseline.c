#include "ledger/reader/cost_baseline.h"

/** Keeps the rows of the vectors of a cost_copy apart. */
enum row_family {
    ROWS_OF_COUNTS,
    ROWS_OF_TALLIES,
    ROWS_OF_CALLS,
    ROWS_OF_CALL_EVENTS,
    ROWS_OF_MISSES,
    ROWS_OF_EXTRAS, /* one for each kind */
};

struct row_name {
    unsigned family;
    uint32_t thread, record, other;
};

struct subtraction {
    struct cost_baseline *baseline;
    uint32_t thread;
    bool moves;
};

/* Returns whether anything is left. A thread that was running may seem to have gone backwards. */
static bool subtract(const struct subtraction *how, struct row_name row, uint64_t *figures,
                     size_t count)
{
    struct cost_baseline *baseline = how->baseline;
    if (how->thread != NO_INDEX && row.thread != how->thread)
        return false;
    uint64_t key = (uint64_t)row.family << 56 | (uint64_t)row.thread << 32 | row.record;
    uint32_t place = how->moves
                         ? map_intern(&baseline->places, key, row.other, baseline->figures.count)
                         : map_find(&baseline->places, key, row.other);
    if (place == NO_INDEX)
        return true;
    while (baseline->figures.count < place + count)
        u64_vector_push(&baseline->figures, 0);
    uint64_t *known = &baseline->figures.items[place], left = 0;
    for (size_t i = 0; i < count; i++) {
        figures[i] -= min_u64(known[i], figures[i]);
        known[i] += how->moves ? figures[i] : 0;
        left |= figures[i];
    }
    return left;
}

static bool subtract_call(const struct subtraction *how, struct cost_call *call, bool has_events)
{
    uint64_t figures[] = {call->calls, call->recursive_calls, call->inclusive};
    struct row_name row = {ROWS_OF_CALLS, call->thread, call->site, call->callee};
    bool is_left = subtract(how, row, figures, ARRAY_COUNT(figures));
    call->calls = figures[0];
    call->recursive_calls = min_u64(figures[1], figures[0]);
    call->inclusive = figures[2];
    row.family = ROWS_OF_CALL_EVENTS;
    return (has_events && subtract(how, row, call->events.of, SIMULATED_EVENT_COUNT)) || is_left;
}

void cost_baseline_subtract(struct cost_baseline *baseline, struct cost_copy *copy, uint32_t thread,
                            bool moves)
{
    const struct subtraction *how = &(struct subtraction){baseline, thread, moves};
    if (!moves && !baseline->places.count && thread == NO_INDEX)
        return;
    VECTOR_KEEP(row, &copy->counts,
                subtract(how, (struct row_name){ROWS_OF_COUNTS, row->thread, row->record, 0},
                         &row->count, 1));
    VECTOR_KEEP(row, &copy->tallies,
                subtract(how,
                         (struct row_name){ROWS_OF_TALLIES, row->thread, row->record, row->event},
                         &row->count, 1));
    VECTOR_KEEP(miss, &copy->misses,
                subtract(how, (struct row_name){ROWS_OF_MISSES, miss->thread, miss->number, 0},
                         miss->row.counts, DATA_MISS_COUNT));
    VECTOR_KEEP(row, &copy->calls, subtract_call(how, row, copy->simulation.parts));
    VECTOR_KEEP(
        row, &copy->extras,
        subtract(how,
                 (struct row_name){ROWS_OF_EXTRAS + row->kind, row->thread, row->site, row->other},
                 &row->count, 1));
}

void cost_baseline_deinit(struct cost_baseline *baseline)
{
    map_deinit(&baseline->places);
    u64_vector_deinit(&baseline->figures);
}
