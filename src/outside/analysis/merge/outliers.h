/* Which processes of a merged recording stand out from the others, and at which stack. */
#pragma once

#include "recording/recording.h"

/** Fills in the figures of @share from its @process, which has the numbers of @sum. */
void outliers_measure(const struct recording *sum, const struct recording *process,
                      struct share *share);

/** One figure over the processes in which it was measured. */
struct spread {
    size_t count;
    uint64_t least, median, most; /* of two middle values, the lower */
    uint64_t usual_limit;         /* above this a process is an outlier */
};

struct spread outliers_spread(const struct share_vector *shares, enum share_measure measure);

/** Lists the largest few outliers of each measure in @sum, without their stacks. */
void outliers_find(struct recording *sum);

/** Finds the stack of @outlier. Its @process has the numbers of @sum. */
void outlier_locate(struct outlier *outlier, const struct recording *sum,
                    const struct recording *process);
