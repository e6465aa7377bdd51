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
    LINE_BYTES_MIN = 16, /* so that no instruction lies in three */
    LINE_BYTES_MAX = 4096,
    FIRST_LEVEL_LINES_MAX = 1 << 16,
};

/** Why a cache of @shape cannot be simulated, or NULL if it can. */
static inline const char *cache_shape_fault(struct cache_shape shape, enum cache_level level)
{
    if (__builtin_popcount(shape.line_bytes) != 1 || shape.line_bytes < LINE_BYTES_MIN ||
        shape.line_bytes > LINE_BYTES_MAX)
        return "a line must have a power of two bytes, from 16 to 4096";
    uint64_t set_bytes = (uint64_t)shape.ways * shape.line_bytes;
    if (!set_bytes || shape.bytes % set_bytes || __builtin_popcountll(shape.bytes / set_bytes) != 1)
        return "the number of sets, which is BYTES / (WAYS * LINE), must be a power of two";
    if (level != CACHE_LL && shape.bytes / shape.line_bytes > FIRST_LEVEL_LINES_MAX)
        return "a first-level cache can have at most 65536 lines";
    return NULL;
}

enum {
    SIMULATES_CACHES = 1,
    SIMULATES_BRANCHES = 2,
    SIMULATES_BY_SITE = 4, /* with caches: data misses are counted by heap block too */
    SIMULATES_ALL = 7,
};

/** The misses that are counted so. */
enum data_miss_kind {
    DATA_D1MR,
    DATA_DLMR,
    DATA_D1MW,
    DATA_DLMW,
    DATA_MISS_COUNT
};

static inline enum cost_event data_miss_event(enum data_miss_kind kind)
{
    return (kind < DATA_D1MW ? EVENT_D1MR : EVENT_D1MW) + kind % 2;
}

/** Zeroed, nothing is simulated. */
struct simulation {
    uint32_t parts;                               /* SIMULATES_CACHES and its kin */
    struct cache_shape caches[CACHE_LEVEL_COUNT]; /* zero unless they are simulated */
};

static inline bool simulation_is_possible(const struct simulation *simulation)
{
    for (enum cache_level level = 0; level < CACHE_LEVEL_COUNT; level++)
        if ((simulation->parts & SIMULATES_CACHES) &&
            cache_shape_fault(simulation->caches[level], level))
            return false;
    return simulation->parts;
}

static inline bool simulation_counts(const struct simulation *simulation, enum cost_event event)
{
    return event == EVENT_IR ||
           (simulation->parts & (event < EVENT_BC ? SIMULATES_CACHES : SIMULATES_BRANCHES));
}
