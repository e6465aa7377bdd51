/* How the cost of each function differs between two runs, perhaps of different builds. */
#pragma once

#include "analysis/costs/cost_rows.h"

/** Either row is NULL if the function ran only on the other side. */
struct cost_change {
    const struct cost_row *old, *new;
};

DEFINE_VECTOR(cost_change_vector, struct cost_change)

struct cost_side {
    const struct recording *recording;
    struct cost_row_vector rows; /* at GRAIN_FUNCTION, in the order of their addresses */
    uint64_t total;
    struct row_events *events; /* by a row's number, or NULL */
};

static inline int64_t cost_change_self(const struct cost_change *change)
{
    return (int64_t)((change->new ? change->new->self : 0) - (change->old ? change->old->self : 0));
}

/** Lists the functions whose own cost or calls differ, the largest difference first. Functions are
 *  matched by name and by the names of their file and library; those that are alike in all three,
 *  by their order; and those with no name, by their offset. */
void cost_changes_find(const struct cost_side *old, const struct cost_side *new,
                       struct cost_change_vector *out);
