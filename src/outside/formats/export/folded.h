/* Folded stacks, for flamegraph.pl and its kin: `main;parse;grow 4096`. */
#pragma once

#include <stdio.h>

#include "recording/recording.h"

/** Writes one line for all the stacks that read the same, unless they weigh nothing. @weights are
 *  by site. */
void folded_write(FILE *out, const struct recording *recording, const uint64_t *weights);
