/* The simulated events of a short while, in three words of four counts each. */
#pragma once

#include "ledger/layout/events.h"

enum {
    PACKED_WORDS = 3,
    PACKED_BITS = 16,
    PERIOD_WEIGHT = 1 << 14,
};

/** The highest count of the first word is the *weight*: all references, and the misses of I1. No
 *  count can be much more than that, and it also gives the conditional branches. */
struct packed_counts {
    uint64_t words[PACKED_WORDS];
};

/* Counts that begin as PACKED_START have the bit PACKED_DUE after PERIOD_WEIGHT. */
#define PACKED_WEIGHT (UINT64_C(1) << 3 * PACKED_BITS)
#define PACKED_START (PERIOD_WEIGHT * PACKED_WEIGHT)
#define PACKED_DUE (2 * PACKED_START)

/** The order of the counts. The last-level misses of a kind come straight after its others. */
enum packed_place {
    PACKED_DR,
    PACKED_DW,
    PACKED_BI,
    PACKED_BC, /* by way of the weight */
    PACKED_BCM,
    PACKED_BIM,
    PACKED_I1MR,
    PACKED_ILMR,
    PACKED_D1MR,
    PACKED_DLMR,
    PACKED_D1MW,
    PACKED_DLMW,
};

#define PACKED_WORD_OF(place) ((place) / 4)
#define PACKED_SHIFT_OF(place) ((place) % 4 * PACKED_BITS)

static inline enum packed_place packed_place_of(enum cost_event event)
{
    static const uint8_t places[EVENT_COUNT] = {[EVENT_I1MR] = PACKED_I1MR,
                                                PACKED_ILMR,
                                                PACKED_DR,
                                                PACKED_D1MR,
                                                PACKED_DLMR,
                                                PACKED_DW,
                                                PACKED_D1MW,
                                                PACKED_DLMW,
                                                PACKED_BC,
                                                PACKED_BCM,
                                                PACKED_BI,
                                                PACKED_BIM};
    return places[event];
}

static inline void packed_counts_count(struct packed_counts *packed, enum cost_event event,
                                       uint64_t count)
{
    enum packed_place place = packed_place_of(event);
    packed->words[PACKED_WORD_OF(place)] += count << PACKED_SHIFT_OF(place);
    if (place < PACKED_BC || place == PACKED_I1MR)
        packed->words[0] += count * PACKED_WEIGHT;
}

static inline void packed_counts_add(struct packed_counts *sum, const struct packed_counts *more)
{
    for (unsigned i = 0; i < PACKED_WORDS; i++)
        sum->words[i] += more->words[i];
}

/** Adds @packed to @sum. */
static inline void packed_counts_unpack(const struct packed_counts *packed,
                                        struct simulated_counts *sum)
{
    uint16_t counts[SIMULATED_EVENT_COUNT];
    __builtin_memcpy(counts, packed->words, sizeof counts);
    counts[PACKED_BC] -=
        counts[PACKED_DR] + counts[PACKED_DW] + counts[PACKED_BI] + counts[PACKED_I1MR];
    for (enum cost_event event = EVENT_I1MR; event < EVENT_COUNT; event++)
        SIMULATED(*sum, event) += counts[packed_place_of(event)];
}
