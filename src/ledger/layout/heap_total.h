/* The live bytes of the whole heap, and their peak, with seldom an atomic instruction.
 * Freestanding.
 *
 * The shared total runs a little high: each thread keeps what it has just freed as credit, and
 * allocates from that first. While even the high total is below the peak, nothing more is needed.
 * Above it, a thread takes off the others' credit, so the peak is exact. */
#pragma once

#include "ledger/layout/layout.h"

#define RELAXED_LOAD(object) atomic_load_explicit(&(object), memory_order_relaxed)
#define RELAXED_STORE(object, value) atomic_store_explicit(&(object), value, memory_order_relaxed)
#define RELAXED_ADD(object, value) atomic_fetch_add_explicit(&(object), value, memory_order_relaxed)

enum {
    HEAP_TOTAL_GRANT_BYTES = 4096
};

static inline uint64_t heap_total_credit(const struct ledger_header *ledger)
{
    uint32_t end = min_u64(RELAXED_LOAD(ledger->arrays[LEDGER_THREADS].count), LEDGER_CREDITORS);
    uint64_t sum = 0;
    for (uint32_t thread = 0; thread < end; thread++)
        sum += ledger->credits[thread].bytes;
    return sum;
}

/** In a race with a change of credit it may be a little low, and never high. */
static inline uint64_t heap_total_live_bytes(const struct ledger_header *ledger)
{
    uint64_t before = ledger->reserved_bytes, credit = heap_total_credit(ledger);
    uint64_t reserved = min_u64(before, ledger->reserved_bytes);
    return reserved > credit ? reserved - credit : 0;
}

__attribute__((noinline, unused)) static void heap_total_add_slow(struct ledger_header *ledger,
                                                                  uint32_t thread, uint64_t bytes)
{
    uint64_t peak = RELAXED_LOAD(ledger->peak_bytes), credit = 0, grant = 0;
    if (thread < LEDGER_CREDITORS) {
        credit = RELAXED_LOAD(ledger->credits[thread].bytes);
        if (RELAXED_LOAD(ledger->reserved_bytes) + bytes + HEAP_TOTAL_GRANT_BYTES < peak + credit)
            grant = HEAP_TOTAL_GRANT_BYTES;
    }
    if (grant > credit)
        RELAXED_STORE(ledger->credits[thread].bytes, grant);
    uint64_t more = bytes + grant - credit;
    uint64_t reserved = atomic_fetch_add(&ledger->reserved_bytes, more) + more;
    if (grant < credit)
        RELAXED_STORE(ledger->credits[thread].bytes, grant);
    if (reserved <= peak)
        return;
    for (uint64_t live = heap_total_live_bytes(ledger); live > peak;) {
        if (atomic_compare_exchange_weak(&ledger->peak_bytes, &peak, live)) {
            RELAXED_STORE(ledger->peak_time_us, RELAXED_LOAD(ledger->clock_us));
            if (unlikely(live > RELAXED_LOAD(ledger->mark_bytes) - 1))
                ledger->attention |= LEDGER_RISEN;
            break;
        }
    }
}

/** @thread is the caller's index in the ledger. */
static inline void heap_total_add(struct ledger_header *ledger, uint32_t thread, uint64_t bytes)
{
    if (likely(thread < LEDGER_CREDITORS)) {
        uint64_t credit = RELAXED_LOAD(ledger->credits[thread].bytes);
        if (likely(credit >= bytes &&
                   RELAXED_LOAD(ledger->reserved_bytes) <= RELAXED_LOAD(ledger->peak_bytes))) {
            RELAXED_STORE(ledger->credits[thread].bytes, credit - bytes);
            return;
        }
    }
    heap_total_add_slow(ledger, thread, bytes);
}

static inline void heap_total_subtract(struct ledger_header *ledger, uint32_t thread,
                                       uint64_t bytes)
{
    if (unlikely(thread >= LEDGER_CREDITORS)) {
        ledger->reserved_bytes -= bytes;
        return;
    }
    uint64_t credit = RELAXED_LOAD(ledger->credits[thread].bytes) + bytes;
    if (unlikely(credit > 2 * (uint64_t)HEAP_TOTAL_GRANT_BYTES)) {
        ledger->reserved_bytes -= credit - HEAP_TOTAL_GRANT_BYTES;
        credit = HEAP_TOTAL_GRANT_BYTES;
    }
    RELAXED_STORE(ledger->credits[thread].bytes, credit);
}
