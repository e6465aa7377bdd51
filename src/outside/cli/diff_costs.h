/* `dowse diff` for two recordings of `dowse calls`. */
#pragma once

#include "cli/reading.h"

/** Prints the comparison. It is an error if the total has grown by more than @most_percent, unless
 *  that is negative. */
struct error *diff_costs(const struct reading *old, const struct reading *new, double most_percent);
