/* The code that follows undefined bits. It also stands in for the tests of `check` on plain reads,
 * since forbidden bytes are undefined too. */
#pragma once

#include "engine/probe.h"

void undefined_code_begin_block(struct ops *ops, struct block_plan *plan);

/** Whether the write of an instruction of that block needs no test for forbidden bytes either. */
bool undefined_code_tests_write(const struct instruction *instruction);

/** After any code that may leave the block, and before any that reports a write. */
void undefined_code_before_instruction(struct ops *ops, const struct block_plan *plan,
                                       unsigned index);
