/* What the program still needs, just before instruction @index of a block. @index may be the
 * block's `count`, for its end. Needs the engine's lock. */
#pragma once

#include "engine/probe.h"

/** Whether every path replaces all the arithmetic flags before it reads one. It looks beyond the
 *  block, as far as code that can only change together with the block's own. */
bool liveness_flags_are_dead(const struct block_plan *plan, unsigned index);

/** The same from the block's start, without looking beyond it. */
bool liveness_ignores_flags(const struct block_plan *plan);

/** The last place from @earliest to @latest at which the flags are dead; else @latest. */
unsigned liveness_place_for_flags(const struct block_plan *plan, unsigned earliest,
                                  unsigned latest);

/** The general registers that are read before they are replaced, if each exit reads @at_exits. */
uint16_t liveness_registers(const struct block_plan *plan, unsigned index, uint16_t at_exits);

/** Those of @choices that the block leaves alone for longest. */
uint16_t liveness_spared_longest(const struct block_plan *plan, unsigned index, uint16_t choices);
