/* The events that a cost is made of, and the processor that is simulated to find them. */
#pragma once

#include "base/macros.h"

/** In Cachegrind's order. A kind of reference is followed by its misses. */
enum cost_event {
    EVENT_IR,
    EVENT_I1MR,
    EVENT_ILMR,
    EVENT_DR,
    EVENT_D1MR,
    EVENT_DLMR,
    EVENT_DW,
    EVENT_D1MW,
    EVENT_DLMW,
    EVENT_BC,
    EVENT_BCM,
    EVENT_BI,
    EVENT_BIM,
    EVENT_COUNT
};

enum {
    EVENT_FIRST_SIMULATED = EVENT_I1MR,
    SIMULATED_EVENT_COUNT = EVENT_COUNT - EVENT_FIRST_SIMULATED,
};

/** All events but instructions, which are counted without a simulation too. */
struct simulated_counts {
    uint64_t of[SIMULATED_EVENT_COUNT];
};

/** The member of a `struct simulated_counts` for an event. */
#define SIMULATED(counts, event) ((counts).of[(event)-EVENT_FIRST_SIMULATED])

static inline void simulated_counts_add(struct simulated_counts *sum,
                                        const struct simulated_counts *more)
{
    for (unsigned i = 0; i < SIMULATED_EVENT_COUNT; i++)
        sum->of[i] += more->of[i];
}

static inline void simulated_counts_subtract(struct simulated_counts *sum,
                                             const struct simulated_counts *less)
{
    for (unsigned i = 0; i < SIMULATED_EVENT_COUNT; i++)
        sum->of[i] -= less->of[i];
}

enum cache_level {
    CACHE_I1,
    CACHE_D1,
    CACHE_LL,
    CACHE_LEVEL_COUNT
};

/** The size of a line and the number of sets are powers of two. */
struct cache_shape {
    uint32_t bytes, ways, line_bytes;
};

enum {
    SIMULATES_CACHES = 1,
    SIMULATES_BRANCHES = 2,
};

/** Zeroed, nothing is simulated. */
struct simulation {
    uint32_t parts;                               /* SIMULATES_CACHES and SIMULATES_BRANCHES */
    struct cache_shape caches[CACHE_LEVEL_COUNT]; /* zero without the first of those */
};

static inline bool simulation_counts(const struct simulation *simulation, enum cost_event event)
{
    return event == EVENT_IR ||
           (simulation->parts & (event < EVENT_BC ? SIMULATES_CACHES : SIMULATES_BRANCHES));
}
