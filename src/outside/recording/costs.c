#include "recording/costs.h"

const char *const cost_event_names[] = {"Ir",   "I1mr", "ILmr", "Dr",  "D1mr", "DLmr", "Dw",
                                        "D1mw", "DLmw", "Bc",   "Bcm", "Bi",   "Bim",  NULL};
const char *const cache_level_names[] = {"I1", "D1", "LL", NULL};

static unsigned events_end(const struct costs *costs)
{
    return costs->simulation.parts ? EVENT_COUNT : EVENT_FIRST_SIMULATED;
}

void event_counts_add_instruction(struct event_counts *sum, const struct costs *costs,
                                  const struct instruction_cost *cost)
{
    for (unsigned event = 0; event < events_end(costs); event++)
        sum->of[event] += instruction_cost_of(costs, cost, event);
}

void event_counts_add_call(struct event_counts *sum, const struct costs *costs,
                           const struct call_cost *call)
{
    for (unsigned event = 0; event < events_end(costs); event++)
        sum->of[event] += call_cost_of(costs, call, event);
}

struct event_counts costs_totals(const struct costs *costs)
{
    struct event_counts totals = {0};
    VECTOR_EACH (cost, &costs->instructions)
        event_counts_add_instruction(&totals, costs, cost);
    return totals;
}

void cost_part_add(struct cost_part *part, const struct costs *costs)
{
    VECTOR_EACH (cost, &costs->instructions)
        event_counts_add_instruction(&part->dumped.events, costs, cost);
    VECTOR_EACH (extra, &costs->extras)
        part->dumped.extras[extra->kind] += extra->other == NO_INDEX ? extra->count : 0;
}

static int compare_parts(const struct data_miss *a, const struct data_miss *b)
{
    return compare_u64(a->stack, b->stack)
               ?: compare_u64(a->type, b->type)
               ?: compare_u64(a->field, b->field)
               ?: (a->field ? 0 : compare_u64(a->offset_plus_one, b->offset_plus_one));
}

static int compare_misses(const void *first, const void *second)
{
    const struct data_miss *a = first, *b = second;
    return compare_parts(a, b) ?: compare_u64(a->offset_plus_one, b->offset_plus_one);
}

void data_misses_join(struct data_miss_vector *misses)
{
    VECTOR_SORT(misses, compare_misses);
    size_t kept = 0;
    VECTOR_EACH (miss, misses) {
        if (!kept || compare_parts(&misses->items[kept - 1], miss)) {
            misses->items[kept++] = *miss;
            continue;
        }
        for (unsigned kind = 0; kind < DATA_MISS_COUNT; kind++)
            misses->items[kept - 1].counts[kind] += miss->counts[kind];
    }
    misses->count = kept;
}
