/* Chooses the blocks that stand for all, under `--sample PERIOD`.
 *
 * A block of half the period or more is always recorded, as itself. The bytes of the smaller ones
 * form a line, with marks at distances that are uniform from a half to one and a half periods. A
 * block that holds a mark, as one of N bytes does with a chance of N / PERIOD, counts as PERIOD
 * bytes. So every estimate is unbiased, and no floating point disturbs the program's flags. */
#pragma once

#include "tracker/tracker.h"

enum {
    SAMPLER_FILTER_SLOTS = 1 << 16
};

/** A block smaller than this holds no mark. Always 0 when every block is recorded. */
extern THREAD_LOCAL uint64_t sampler_unmarked_bytes;

/** By the low bits of an address: how many recorded blocks may be there. */
extern _Atomic uint16_t sampler_filter[SAMPLER_FILTER_SLOTS];

static inline _Atomic uint16_t *sampler_slot(uint64_t address)
{
    return &sampler_filter[(uint16_t)(address >> 4)];
}

/** If true, an allocation of @size bytes is only to be passed on. */
static inline bool sampler_passes(size_t size)
{
    if (size >= sampler_unmarked_bytes)
        return false;
    sampler_unmarked_bytes -= size;
    return true;
}

/** If true, @block was not recorded. */
static inline bool sampler_has_passed(const void *block)
{
    return tracker.sample_bytes &&
           !atomic_load_explicit(sampler_slot((uintptr_t)block), memory_order_relaxed);
}

/** Makes sampler_has_passed false for @block, until the matching call of the second. */
static inline void sampler_notice_free(const void *block)
{
    if (tracker.sample_bytes)
        ++*sampler_slot((uintptr_t)block);
}

static inline void sampler_stop_noticing(const void *block)
{
    if (tracker.sample_bytes)
        --*sampler_slot((uintptr_t)block);
}

/** Whether to record an allocation that sampler_passes has not accounted for. */
bool sampler_takes(size_t size);

/** Counts a recorded block as all that it stands for, and keeps the filter. */
void sampler_count(uint32_t thread, enum ledger_change_kind kind, struct live_block block);
