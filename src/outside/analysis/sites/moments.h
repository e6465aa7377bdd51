/* What the sites of a run had live over time: its history, with its start, peak and end. */
#pragma once

#include "recording/recording.h"

struct moment {
    uint64_t time_us, bytes;
    struct range shares; /* their sum is less than `bytes` if some sites were too small to record */
    bool is_peak;
};

DEFINE_VECTOR(moment_vector, struct moment)

struct moments {
    struct moment_vector all;        /* oldest first */
    struct site_share_vector shares; /* each has a site */
};

struct moments moments_init(const struct recording *recording);
void moments_deinit(struct moments *moments);
