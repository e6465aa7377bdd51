/* Counts what `enum cost_extra` lists, and the basic blocks between periodic dumps. Unless those
 * are asked for, none of this adds any code. */
#pragma once

#include "engine/code/ops.h"
#include "engine/probe.h"

/** Before the block gets its record. */
void calls_extras_cut_block(struct block_plan *plan);

/** @block is the slot of the block's record, or COST_NO_EDGE. */
void calls_extras_begin_block(struct ops *ops, const struct block_plan *plan, uint32_t block);

/* These serve as members of `struct probe`, or as the start of one. */

void calls_extras_before_instruction(struct ops *ops, const struct block_plan *plan,
                                     unsigned index);
void calls_extras_before_system_call(struct engine_thread *thread, const struct system_call *call);
void calls_extras_after_system_call(struct engine_thread *thread, const struct system_call *call);
