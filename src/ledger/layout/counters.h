/* The counters of a site, for the process and for dowse. Freestanding.
 *
 * A site's share of the peak needs no walk over all sites. Each site remembers the peak that held
 * when it last changed. If the peak has risen since, the site's live amount is its share, and is
 * saved before it changes again. That is exact with one thread. */
#pragma once

#include "ledger/layout/heap_total.h"

/* Another thread's free may be counted before the allocation, so these stop at zero. */

static inline uint64_t ledger_site_live_bytes(const struct ledger_site *site)
{
    int64_t bytes = (int64_t)(site->kept_bytes - RELAXED_LOAD(site->remote_bytes));
    return bytes > 0 ? bytes : 0;
}

static inline uint32_t ledger_site_live_blocks(const struct ledger_site *site)
{
    int32_t blocks = (int32_t)(site->kept_blocks - RELAXED_LOAD(site->remote_blocks));
    return blocks > 0 ? blocks : 0;
}

/** Applies a change that @thread made. Returns whether the site is another thread's. */
static inline bool ledger_site_apply(struct ledger_site *site, const struct ledger_change *change,
                                     uint32_t thread)
{
    if (site->seen_peak < change->peak_bytes) {
        site->seen_peak = change->peak_bytes;
        site->peak_bytes = ledger_site_live_bytes(site);
        site->peak_blocks = ledger_site_live_blocks(site);
    }
    if (unlikely(site->thread != thread)) {
        RELAXED_ADD(site->remote_bytes, change->size_bytes);
        RELAXED_ADD(site->remote_blocks, change->blocks);
        RELAXED_ADD(site->remote_lifetime_us, change->time_us * change->blocks);
        return true;
    }
    /* No branch on the kind, which would be hard to predict here. */
    uint64_t is_new = change->kind == LEDGER_ALLOCATED, sign = 2 * is_new - 1;
    site->total_bytes += change->size_bytes & -is_new;
    site->total_blocks += change->blocks & -is_new;
    site->kept_bytes += sign * change->size_bytes;
    site->kept_blocks += sign * change->blocks;
    site->lifetime_us -= sign * change->blocks * change->time_us;
    if (change->kind == LEDGER_FREED_SOON)
        site->short_lived++;
    if (ledger_site_live_bytes(site) > site->maximum_bytes) {
        site->maximum_bytes = ledger_site_live_bytes(site);
        site->maximum_blocks = ledger_site_live_blocks(site);
    }
    return false;
}
