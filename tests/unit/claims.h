/* Holds what the decoder says of an instruction against what the processor does with it. */
#pragma once

#include "engine/x86/decode.h"

struct machine;

struct claims {
    struct instruction instruction; /* at PROCESSOR_CODE */
    struct computation computation;
};

struct finding {
    int fault;       /* the signal, if the instruction never ran to its end */
    char wrong[160]; /* the first claim that did not hold, or empty */
};

/** False if the bytes do not start with an instruction. */
bool claims_make(struct claims *out, const void *bytes, size_t length);

/** A random state from which the instruction is likely to run to its end. Until the next call, it
 *  is also what vectors.h and program_read show, with any changes that the caller makes. */
struct machine *claims_choose_state(const struct claims *claims, uint64_t *seed);

/** Runs the instruction from @trials random states, and from variations of each. */
struct finding claims_check(const struct claims *claims, unsigned trials, uint64_t *seed);
