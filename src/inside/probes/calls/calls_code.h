/* The code that the probe adds to each block. Most of these are members of its `struct probe`. */
#pragma once

#include "engine/code/ops.h"
#include "engine/probe.h"
#include "ledger/layout/cost_layout.h"

/** What comes before the result lands runs only while the thread collects. */
struct op_label calls_skip_unless_collecting(struct ops *ops);

/** The record of a block, or NULL if it has none. */
const struct cost_record *calls_record_of_note(uint64_t note);

void calls_begin_block(struct ops *ops, struct block_plan *plan);
void calls_before_instruction(struct ops *ops, const struct block_plan *plan, unsigned index);
void calls_after_instruction(struct ops *ops, const struct block_plan *plan, unsigned index);
void calls_ran(struct ops *ops, uint64_t note, unsigned count);
void calls_abandoned(struct engine_thread *thread, struct abandonment how);
void calls_frame_popped(struct ops *ops, struct op_value frame, struct op_value slot);

/** Sets the register @edge to the edge from the thread's `site` to the slot @function. */
void calls_look_up_edge(struct ops *ops, struct op_value edge, struct op_value work,
                        uint32_t function);
