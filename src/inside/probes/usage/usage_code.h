/* The code that `usage` adds: a clock in each block, and the counting of each access to the heap.
 */
#pragma once

#include "engine/probe.h"

void usage_code_before_instruction(struct emitter *code, struct block_plan *plan, unsigned index);
