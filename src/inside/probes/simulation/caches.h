/* What the caches do when added code does not find a line. */
#pragma once

#include "probes/simulation/core.h"

/** One access of a group, for caches_data_routine, whose argument is the group's address. */
struct data_reference {
    uint32_t tally; /* of its misses */
    uint16_t start, bytes;
    int8_t tick; /* its time, less the clock */
    uint8_t miss_event;
    bool is_last;
};

/** An instruction that enters a line, for caches_fetch_routine, whose argument is its address. */
struct code_reference {
    uint32_t tally;
    uint32_t lines[2]; /* the numbers of its first and its last byte's */
    uint8_t bytes;
    int8_t tick;
};

/** Sets up the `model` from its options. */
void caches_init(void);

/** Empties the first-level caches of @thread. This and the next may be called when no caches are
 *  simulated. */
void caches_reset(struct engine_thread *thread);

void caches_empty_last_level(void);

/** The best routine for a group of @count accesses, or for an instruction that enters a line. */
lean_routine *caches_data_routine(unsigned count);
lean_routine *caches_fetch_routine(const struct code_reference *reference);

/** How often each level was missed. */
struct reference_outcome {
    uint64_t first_level, last_level;
};

/** For a callout: makes one reference. It is for the caller to count the misses. */
LEAN struct reference_outcome caches_refer(struct engine_thread *thread,
                                           const struct data_reference *reference, uint64_t address,
                                           uint64_t time);

static inline uint32_t caches_table_entry(uint64_t address)
{
    return 1 + (address >> model.caches[CACHE_D1].line_shift & model.table_mask);
}
