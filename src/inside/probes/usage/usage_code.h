/* The code that `usage` adds: a clock in each block, and the counting of each access to the heap.
 * These are members of its `struct probe`. */
#pragma once

#include "engine/probe.h"

void usage_code_begin_block(struct ops *ops, struct block_plan *plan);
void usage_code_before_instruction(struct ops *ops, const struct block_plan *plan, unsigned index);
void usage_code_ran(struct ops *ops, uint64_t note, unsigned count);
void usage_code_abandoned(struct engine_thread *thread, struct abandonment how);
