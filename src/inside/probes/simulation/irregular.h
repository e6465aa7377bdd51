/* Instructions whose references are not the same each time, and are simulated in callouts: rep,
 * loop and jrcxz, gathers, and a few more. */
#pragma once

#include "probes/simulation/core.h"

/** Each adds what instruction @index of the block that is being translated needs, if anything. The
 *  second must come before the clock has counted the elements of a rep. */
void irregular_add_before(struct ops *ops, unsigned index);
void irregular_add_after(struct ops *ops, unsigned index);
