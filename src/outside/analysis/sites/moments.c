#include "analysis/sites/moments.h"

#include "analysis/sites/groups.h"

static void begin_moment(struct moments *moments, uint64_t time_us, uint64_t unlisted_bytes)
{
    struct range none = {moments->shares.count, moments->shares.count};
    moment_vector_push(&moments->all, (struct moment){time_us, unlisted_bytes, none, false});
}

static void add_share(struct moments *moments, uint32_t site, uint64_t bytes)
{
    struct moment *last = &moments->all.items[moments->all.count - 1];
    site_share_vector_push(&moments->shares, (struct site_share){last->time_us, site, bytes});
    last->shares.end++;
    last->bytes += bytes;
}

static void add_measured(struct moments *moments, const struct recording *recording,
                         enum measure measure, uint64_t time_us)
{
    begin_moment(moments, time_us, 0);
    VECTOR_EACH (site, &recording->sites)
        if (measure_of(site, measure))
            add_share(moments, site - recording->sites.items, measure_of(site, measure));
}

static void add_history(struct moments *moments, const struct recording *recording, bool after_peak)
{
    VECTOR_EACH (share, &recording->history) {
        if ((share->time_us >= recording->peak_time_us) != after_peak)
            continue;
        if (share->site == NO_INDEX)
            begin_moment(moments, share->time_us, share->bytes);
        else
            add_share(moments, share->site, share->bytes);
    }
}

struct moments moments_init(const struct recording *recording)
{
    struct moments moments = {0};
    begin_moment(&moments, 0, recording->inherited.bytes);
    add_history(&moments, recording, false);
    add_measured(&moments, recording, MEASURE_PEAK, recording->peak_time_us);
    struct moment *peak = &moments.all.items[moments.all.count - 1];
    peak->is_peak = true;
    peak->bytes = recording->peak.bytes;
    add_history(&moments, recording, true);
    add_measured(&moments, recording, MEASURE_END, recording->process.duration_us);
    return moments;
}

void moments_deinit(struct moments *moments)
{
    moment_vector_deinit(&moments->all);
    site_share_vector_deinit(&moments->shares);
}
