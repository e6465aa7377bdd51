/* Folded stacks, for flamegraph.pl and its kin: `main;parse;grow 4096`. */
#pragma once

#include <stdio.h>

#include "recording/recording.h"

struct folded_stack {
    uint32_t stack;
    uint64_t weight;
};

DEFINE_VECTOR(folded_stack_vector, struct folded_stack)

/** Writes one line for all the stacks that read the same, unless they weigh nothing. */
void folded_write(FILE *out, const struct recording *recording,
                  const struct folded_stack_vector *stacks);
