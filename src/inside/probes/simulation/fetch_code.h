/* The tests of the instruction cache: one for each line that a block enters. */
#pragma once

#include "probes/simulation/core.h"

/** Decides where the tests of the block that is being translated go. */
void fetch_code_plan(void);

/** Adds those that come before instruction @index. */
void fetch_code_add(struct ops *ops, unsigned index);
