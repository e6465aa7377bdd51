/* What `dowse calls` counted. An instruction is a stack of one node. */
#pragma once

#include "base/vector.h"
#include "ledger/layout/collection_layout.h"
#include "ledger/layout/events.h"

/** How often one thread ran one instruction. A call also has what it spent in .plt. */
struct instruction_cost {
    uint32_t stack, thread;
    uint64_t count;
};

/** One thread's calls from one instruction to one entry. */
struct call_cost {
    uint32_t site; /* NO_INDEX for the kernel, which starts the program and calls signal handlers */
    uint32_t callee, thread;
    uint64_t calls;           /* 0 if they began before a fork, or before collection did */
    uint64_t recursive_calls; /* those that found the function active already */
    uint64_t inclusive;       /* the instructions that ran during all the others */
};

/** A whole cost, by `enum cost_event`. */
struct event_counts {
    uint64_t of[EVENT_COUNT];
};

/** One thread's count of an `enum cost_extra`. */
struct extra_cost {
    uint32_t site;
    uint32_t
        other; /* the target of a jump, or the callee during which it happened; else NO_INDEX */
    uint32_t thread;
    uint8_t kind;
    bool is_conditional;
    uint64_t count;
};

/** A cost with the events that only Callgrind's files have. */
struct cost_figures {
    struct event_counts events;
    uint64_t extras[EXTRA_COUNT];
};

/** Where a recording stands among the dumps of its process. */
struct cost_part {
    uint32_t dumps_before;
    struct cost_figures dumped; /* in those */
    uint32_t cause;             /* of this dump; NO_STRING for what is left at the end */
    bool is_of_one_thread;
    uint32_t thread;
};

/** The misses of all threads in one part of the blocks that one stack has allocated. */
struct data_miss {
    uint32_t stack;
    uint32_t type, field;     /* strings, such as "struct node" and ".key[]"; or NO_STRING */
    uint64_t offset_plus_one; /* in the type, or else in the block; 0 for several places */
    uint64_t counts[DATA_MISS_COUNT];
};

DEFINE_VECTOR(data_miss_vector, struct data_miss)
DEFINE_VECTOR(extra_cost_vector, struct extra_cost)
DEFINE_VECTOR(instruction_cost_vector, struct instruction_cost)
DEFINE_VECTOR(call_cost_vector, struct call_cost)
DEFINE_VECTOR(simulated_counts_vector, struct simulated_counts)

struct costs {
    bool are_counted; /* the recording is one of costs, though they may all be 0 */
    struct instruction_cost_vector instructions;
    struct call_cost_vector calls;

    /* With a simulation, each of those has a row here in the same place. Else these are empty. */
    struct simulation simulation;
    struct simulated_counts_vector instruction_events, call_events;
    struct data_miss_vector data_misses; /* with SIMULATES_BY_SITE */

    /* Only dowse-valgrind needs these, so no file holds them. */
    struct extra_cost_vector extras;
    struct cost_part part;
};

/** Cachegrind's names, which end with NULL. */
extern const char *const cost_event_names[EVENT_COUNT + 1];
extern const char *const cache_level_names[CACHE_LEVEL_COUNT + 1];

/** @cost is one of @costs, and @event is EVENT_IR unless those are simulated. */
static inline uint64_t instruction_cost_of(const struct costs *costs,
                                           const struct instruction_cost *cost,
                                           enum cost_event event)
{
    return event == EVENT_IR
               ? cost->count
               : SIMULATED(costs->instruction_events.items[cost - costs->instructions.items],
                           event);
}

/** The same, for what happened during a call. */
static inline uint64_t call_cost_of(const struct costs *costs, const struct call_cost *call,
                                    enum cost_event event)
{
    return event == EVENT_IR
               ? call->inclusive
               : SIMULATED(costs->call_events.items[call - costs->calls.items], event);
}

/** These add every event of one of @costs to @sum. */
void event_counts_add_instruction(struct event_counts *sum, const struct costs *costs,
                                  const struct instruction_cost *cost);
void event_counts_add_call(struct event_counts *sum, const struct costs *costs,
                           const struct call_cost *call);

struct event_counts costs_totals(const struct costs *costs);

/** Adds the totals of @costs to what @part has as `dumped`. */
void cost_part_add(struct cost_part *part, const struct costs *costs);

/** Sorts @misses by stack, and adds up those of one field, or else of one offset. */
void data_misses_join(struct data_miss_vector *misses);

/** Of instructions. */
static inline uint64_t costs_total(const struct costs *costs)
{
    return VECTOR_SUM(instruction, &costs->instructions, instruction->count);
}
