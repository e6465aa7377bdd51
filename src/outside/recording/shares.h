/* What a merged recording keeps in memory of each of its processes. The sites, leaks and timeline
 * of one stay in the file until recording_load_share is asked for them. */
#pragma once

#include "base/vector.h"

/** Where a process ran. Both are strings, and NO_STRING if unknown. */
struct placement {
    uint32_t rank; /* in its MPI job */
    uint32_t host;
};

/** What processes are compared by. The file keeps this order. */
enum share_measure {
    SHARE_OWN_LOST, /* of SHARE_LOST, what the program's own code allocated, and no library */
    SHARE_LOST,     /* definitely and indirectly */
    SHARE_PEAK,
    SHARE_END,
    SHARE_TOTAL,
    SHARE_INSTRUCTIONS,
    SHARE_MEASURE_COUNT
};

struct share {
    uint32_t file; /* that the process was first recorded in */
    uint32_t executable;
    struct placement placement;
    uint32_t pid, ending, ending_code;
    bool leaks_checked;
    uint64_t figures[SHARE_MEASURE_COUNT]; /* bytes or instructions */
};

/** A process that is far above the others. */
struct outlier {
    uint32_t share, measure;
    uint32_t stack;                   /* where it exceeds the others most, or NO_INDEX */
    uint64_t own_there, others_there; /* its figure at that stack, and the others' mean */
};

DEFINE_VECTOR(share_vector, struct share)
DEFINE_VECTOR(outlier_vector, struct outlier)

/** Whether the process's figure was measured. */
static inline bool share_has(const struct share *share, enum share_measure measure)
{
    bool has_costs = share->figures[SHARE_INSTRUCTIONS];
    return measure <= SHARE_LOST ? share->leaks_checked
                                 : has_costs == (measure == SHARE_INSTRUCTIONS);
}
