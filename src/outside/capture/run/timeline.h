/* Memory over time, in a bounded number of samples however long the run. Zeroed, it is empty. */
#pragma once

#include "recording/recording.h"

struct timeline {
    struct sample_vector samples;
    uint64_t step_us; /* the least time between two samples */
    struct sample pending;
};

void timeline_add(struct timeline *timeline, struct sample reading);

/** Gives @recording the samples, up to a @last reading and with the recording's exact peak. */
void timeline_copy_to(const struct timeline *timeline, struct sample last,
                      struct recording *recording);
