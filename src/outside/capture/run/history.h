/* Which sites held the heap as time went on, in bounded memory: as a run grows, moments thin out.
 */
#pragma once

#include "ledger/reader/reader.h"
#include "recording/recording.h"

struct history {
    struct site_share_vector shares; /* with the ledger's numbers for the sites */
    uint32_t moments;
    uint64_t step_us, next_us;
};

/** Reads the ledger's sites, if that is due at @time_us. */
void history_serve(struct history *history, const struct ledger *ledger, uint64_t time_us);

/** @sites gives the recording's number for each of the ledger's @site_count. */
void history_copy_to(const struct history *history, const uint32_t *sites, uint32_t site_count,
                     struct recording *recording);
