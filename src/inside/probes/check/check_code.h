/* The code that `check` puts before accesses, and what it does when that finds something. */
#pragma once

#include "engine/probe.h"

void check_code_begin_block(struct ops *ops, struct block_plan *plan);
void check_code_before_instruction(struct ops *ops, const struct block_plan *plan, unsigned index);
