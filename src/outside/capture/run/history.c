#include "capture/run/history.h"

enum {
    MOST_MOMENTS = 128,
    MOST_SHARES = 8000, /* in all */
    MOST_SITES = 250,   /* at one moment; smaller ones count as the rest */
    LEAST_SHARE = 4000, /* so does a site under one part in this many */
    SHORTEST_STEP_US = 4000,
    US_PER_SITE = 5 /* of waiting, so that reading them takes under a hundredth of one core */
};

static void halve(struct history *history)
{
    size_t kept = 0, moment = 0;
    VECTOR_EACH (share, &history->shares) {
        moment += share->site == NO_INDEX;
        if (moment % 2 == 0)
            history->shares.items[kept++] = *share;
    }
    history->shares.count = kept;
    history->moments /= 2;
    history->step_us = history->shares.items[kept - 1].time_us / history->moments;
}

static int compare_shares(const void *left, const void *right)
{
    const struct site_share *a = left, *b = right;
    return compare_u64(b->bytes, a->bytes) ?: compare_u64(a->site, b->site);
}

static void add_moment(struct site_share_vector *shares, const struct u64_vector *live,
                       uint64_t time_us)
{
    uint64_t total = VECTOR_SUM(bytes, live, *bytes);
    size_t rest = site_share_vector_push(shares, (struct site_share){time_us, NO_INDEX, total});
    for (uint32_t site = 0; site < live->count; site++)
        if (live->items[site] > total / LEAST_SHARE)
            site_share_vector_push(shares, (struct site_share){time_us, site, live->items[site]});
    qsort(shares->items + rest + 1, shares->count - rest - 1, sizeof *shares->items,
          compare_shares);
    shares->count = min_u64(shares->count, rest + 1 + MOST_SITES);
    for (size_t i = rest + 1; i < shares->count; i++)
        shares->items[rest].bytes -= shares->items[i].bytes;
}

void history_serve(struct history *history, const struct ledger *ledger, uint64_t time_us)
{
    if (time_us < max_u64(history->next_us, SHORTEST_STEP_US))
        return;
    SCOPED(u64_vector_deinit) struct u64_vector live = {0};
    ledger_read_live_bytes(ledger, &live);
    add_moment(&history->shares, &live, time_us);
    if (++history->moments == MOST_MOMENTS || history->shares.count > MOST_SHARES)
        halve(history);
    history->next_us =
        time_us + max_u64(max_u64(history->step_us, SHORTEST_STEP_US), live.count * US_PER_SITE);
}

void history_copy_to(const struct history *history, const uint32_t *sites, uint32_t site_count,
                     struct recording *recording)
{
    struct site_share_vector *out = &recording->history;
    size_t rest = 0;
    VECTOR_EACH (share, &history->shares) {
        uint32_t site = share->site < site_count ? sites[share->site] : NO_INDEX;
        if (share->time_us >= recording->process.duration_us)
            break;
        if (share->site == NO_INDEX)
            rest = site_share_vector_push(out, *share);
        else if (site == NO_INDEX)
            out->items[rest].bytes += share->bytes;
        else
            site_share_vector_push(out, (struct site_share){share->time_us, site, share->bytes});
    }
}
