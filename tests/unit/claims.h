/* Holds what the decoder says of an instruction against what the processor does with it. */
#pragma once

#include "engine/x86/decode.h"

struct claims {
    struct instruction instruction; /* at PROCESSOR_CODE */
    struct computation computation;
};

struct finding {
    int fault;      /* the signal, if the instruction never ran to its end */
    char wrong[80]; /* the first claim that did not hold, or empty */
};

/** Runs the instruction from @trials random states, and from variations of each. */
struct finding claims_check(const struct claims *claims, unsigned trials, uint64_t *seed);
