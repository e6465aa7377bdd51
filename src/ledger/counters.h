/* Counts an allocation or a free in the ledger. Freestanding.
 *
 * A site's share of the peak needs no walk over all sites. Each site remembers the peak that held
 * when it last changed. If the peak has risen since, the site's live amount is its share, and is
 * saved before it changes again. That is exact with one thread. */
#pragma once

#include "ledger/layout.h"

#define RELAXED_LOAD(object) atomic_load_explicit(&(object), memory_order_relaxed)
#define RELAXED_ADD(object, value) atomic_fetch_add_explicit(&(object), value, memory_order_relaxed)

static inline uint64_t ledger_site_live_bytes(const struct ledger_site *site)
{
    return site->kept_bytes - RELAXED_LOAD(site->remote_bytes);
}

static inline uint32_t ledger_site_live_blocks(const struct ledger_site *site)
{
    return site->kept_blocks - RELAXED_LOAD(site->remote_blocks);
}

static inline void ledger_site_catch_up(struct ledger_site *site, uint64_t peak_bytes)
{
    if (site->seen_peak != peak_bytes) {
        site->seen_peak = peak_bytes;
        site->peak_bytes = ledger_site_live_bytes(site);
        site->peak_blocks = ledger_site_live_blocks(site);
    }
}

/** Only the site's own thread may call this. */
static inline void ledger_count_allocation(struct ledger_header *ledger, struct ledger_site *site,
                                           uint64_t size_bytes)
{
    uint64_t peak = RELAXED_LOAD(ledger->peak_bytes), now = RELAXED_LOAD(ledger->clock_us);
    ledger_site_catch_up(site, peak);
    site->total_bytes += size_bytes;
    site->total_blocks++;
    site->kept_bytes += size_bytes;
    site->kept_blocks++;
    site->lifetime_us -= now;
    if (ledger_site_live_bytes(site) > site->maximum_bytes) {
        site->maximum_bytes = ledger_site_live_bytes(site);
        site->maximum_blocks = ledger_site_live_blocks(site);
    }
    uint64_t live = RELAXED_ADD(ledger->live_bytes, size_bytes) + size_bytes;
    while (live > peak) {
        if (atomic_compare_exchange_weak(&ledger->peak_bytes, &peak, live)) {
            atomic_store_explicit(&ledger->peak_time_us, now, memory_order_relaxed);
            break;
        }
    }
}

static inline void ledger_count_free(struct ledger_header *ledger, struct ledger_site *site,
                                     uint64_t size_bytes, uint32_t thread)
{
    uint64_t now = RELAXED_LOAD(ledger->clock_us);
    ledger_site_catch_up(site, RELAXED_LOAD(ledger->peak_bytes));
    if (likely(site->thread == thread)) {
        site->kept_bytes -= size_bytes;
        site->kept_blocks--;
        site->lifetime_us += now;
    } else {
        RELAXED_ADD(site->remote_bytes, size_bytes);
        RELAXED_ADD(site->remote_blocks, 1);
        RELAXED_ADD(site->remote_lifetime_us, now);
    }
    RELAXED_ADD(ledger->live_bytes, -size_bytes);
}
