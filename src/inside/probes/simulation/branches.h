/* The two branch predictors, which are Cachegrind's.
 *
 * A conditional branch is predicted by a counter from 0 to 3, which the low 7 bits of its address
 * and the outcomes of the last 7 choose. An indirect jump or call is expected to go where the last
 * one with the same low 9 bits went. Returns are never mispredicted. */
#pragma once

#include "probes/simulation/core.h"

enum {
    /* A block has no more conditional branches, so that one snippet serves them all. */
    BLOCK_BRANCHES_MAX = 5
};

/** Adds code for the conditional branches among the first @count instructions of a block. None was
 *  taken, but for the last instruction if @is_taken. */
void branches_add_conditional(struct ops *ops, const struct cost_record *block, unsigned count,
                              bool is_taken);

/** Adds code before the indirect jump or call at @index of the block that is being translated. */
void branches_add_indirect(struct ops *ops, unsigned index);

/** For a callout: the branch at @address goes one way @times in a row. Returns its mispredictions.
 */
uint64_t branches_predict(struct engine_thread *thread, uint64_t address, bool is_taken,
                          uint64_t times);

void branches_reset(struct engine_thread *thread);
