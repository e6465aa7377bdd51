/* The tests of the data cache. Accesses that lie together, such as a run of pushes, share one. */
#pragma once

#include "probes/simulation/core.h"

/** Whether the accesses of @instruction are tested here. Each is then one reference whenever the
 *  instruction runs, and no two are of one kind. The others are for irregular.h. */
bool data_code_covers(const struct instruction *instruction);

/** Decides where the tests of the block that is being translated go. */
void data_code_plan(void);

/** Adds those that come before instruction @index. */
void data_code_add(struct ops *ops, unsigned index);
