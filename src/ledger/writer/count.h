/* How a thread counts an allocation or a free in its ledger. Freestanding.
 *
 * A site is seldom in the cache. So the thread only prefetches it and notes the change, and applies
 * a few changes at a time. dowse applies those that are left to its own copy. */
#pragma once

#include "ledger/layout/counters.h"
#include "ledger/writer/writer.h"

enum {
    /* Other threads see a change late, so one of this size does not wait. */
    LEDGER_LARGE_CHANGE_BYTES = 1024
};

void ledger_count_flush(struct ledger_writer *writer, uint32_t thread);

/** Counts at a site that is no part of the heap's totals. @thread is the caller's index in the
 *  ledger. It may allocate only at its own sites. */
__attribute__((always_inline)) static inline void
ledger_count_apart(struct ledger_writer *writer, uint32_t thread, uint32_t site,
                   enum ledger_change_kind kind, uint64_t size_bytes, uint32_t blocks)
{
    struct ledger_header *header = writer->header;
    struct ledger_thread *own = &writer->threads[thread];
    prefetch(&writer->sites[site]);
    uint32_t count = own->change_count % LEDGER_CHANGES;
    own->changes[count] = (struct ledger_change){
        size_bytes, RELAXED_LOAD(header->peak_bytes), RELAXED_LOAD(header->clock_us), site, kind,
        blocks};
    atomic_signal_fence(memory_order_release);
    own->change_count = ++count;
    if (unlikely(count == LEDGER_CHANGES || size_bytes >= LEDGER_LARGE_CHANGE_BYTES ||
                 own->shares_blocks))
        ledger_count_flush(writer, thread);
}

/** Counts at a site, and in the heap's totals. */
__attribute__((always_inline)) static inline void
ledger_count_blocks(struct ledger_writer *writer, uint32_t thread, uint32_t site,
                    enum ledger_change_kind kind, uint64_t size_bytes, uint32_t blocks)
{
    ledger_count_apart(writer, thread, site, kind, size_bytes, blocks);
    if (kind == LEDGER_ALLOCATED)
        heap_total_add(writer->header, thread, size_bytes);
    else
        heap_total_subtract(writer->header, thread, size_bytes);
}

__attribute__((always_inline)) static inline void ledger_count(struct ledger_writer *writer,
                                                               uint32_t thread, uint32_t site,
                                                               enum ledger_change_kind kind,
                                                               uint64_t size_bytes)
{
    ledger_count_blocks(writer, thread, site, kind, size_bytes, 1);
}
