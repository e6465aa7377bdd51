/* The inclusive events of calls. ledger/layout/cost_layout.h explains the packed counts. */
#pragma once

#include "engine/code/ops.h"
#include "ledger/layout/cost_layout.h"

/* For the probe of `calls`, beside what it does with an edge's `inclusive`. In added code, the
 * register @edge has the slot and the register @spare is changed. */

void timing_add_start(struct ops *ops, struct op_value edge, struct op_value spare);

/** For the top frame, which may have COST_NO_EDGE. */
void timing_add_stop(struct ops *ops, struct op_value edge, struct op_value spare);

void timing_start(struct engine_thread *thread, uint32_t edge);
void timing_stop(struct engine_thread *thread, uint32_t edge);

/* For the simulation. If calls are omitted, these do nothing, and nobody reads the sums. */

/** Adds code that counts the references in @uses, if the thread collects, and ends the period if
 *  that is due. Every block must have it. */
void timing_add_references(struct ops *ops, const struct simulated_counts *uses);

/** For a callout: counts any number of events, which may be negative. */
void timing_count(struct engine_thread *thread, enum cost_event event, int64_t count);
