/* The probe of `dowse usage`. docs/usage.md says how it works. */
#pragma once

#include "probes/heap/heap.h"

/** The number of the `struct usage_slot` for an address in the chunk is
 *  (address * factor + addend) >> SLOTS_RECIPROCAL_SHIFT. A chunk that is not in use gives 0. */
struct usage_chunk {
    uint64_t factor, addend;
};

enum {
    USAGE_MEMOS = 1 << 13,
    USAGE_TRIALS = 1 << 15
};

/** The slot that a place in the code went to last. Places may share one. */
struct usage_memo {
    uint64_t slot_offset; /* in bytes, among the slots */
    struct usage_tally *tally;
    uint64_t site; /* that the tally is for */
    uint32_t hits, misses;
};

/** The same for code that does not count inline yet. */
struct usage_trial {
    uint32_t slot; /* the low bits of its address */
    uint16_t hits, misses;
};

struct usage_thread {
    struct heap_thread heap;
    uint64_t clock, shared_clock; /* and what it was when it last met the ledger's */
    const struct usage_chunk *chunks;
    struct usage_slot *slots;
    struct usage_course *course;
    struct ledger_supply units;
    _Alignas(PAGE_BYTES) struct usage_memo memos[USAGE_MEMOS];
    struct usage_trial trials[USAGE_TRIALS];
    _Alignas(PAGE_BYTES) struct usage_tally *tallies[1 << LEDGER_SITE_BITS]; /* by site */
};

static inline struct usage_thread *usage_thread(struct engine_thread *thread)
{
    return thread_probe_area(thread);
}

extern struct usage_options usage_options;
extern const struct probe usage_probe;
