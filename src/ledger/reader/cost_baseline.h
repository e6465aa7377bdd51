/* What a process had counted when its counts were last dumped or zeroed. The process itself never
 * clears a counter. A zeroed baseline is empty. */
#pragma once

#include "ledger/reader/cost_reader.h"

struct cost_baseline {
    struct map places; /* in `figures`, of each row of a cost_copy */
    struct u64_vector figures;
};

/** Leaves in @copy only what has been counted since the baseline, by @thread or for NO_INDEX by
 *  all. With @moves, that is then added to the baseline. */
void cost_baseline_subtract(struct cost_baseline *baseline, struct cost_copy *copy, uint32_t thread,
                            bool moves);

void cost_baseline_deinit(struct cost_baseline *baseline);
