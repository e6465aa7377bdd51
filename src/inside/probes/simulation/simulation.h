/* The probe behind `dowse calls --cache --branches`: that of `calls`, and a simulated processor.
 *
 * References are not counted one by one. A block's record says which of its instructions make them,
 * and dowse multiplies that by the block's count. Only misses have counters of their own. */
#pragma once

#include "engine/probe.h"

const struct probe *simulation_probe(void);

/** The `enum cost_use` of an instruction, for its block's record. */
unsigned simulation_uses(const struct instruction *instruction);
