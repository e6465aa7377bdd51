/* Holds an instruction's rule against what varies on the processor when its undefined bits do. */
#pragma once

#include "propagate.h"

/** What is asked of a rule besides that it misses nothing. It is asked only when a few bits are
 *  undefined, and none of them is in an opmask or in one of two operands that are one register. */
struct precision {
    const char *names;   /* as for traits_is_among */
    uint8_t lane_bits;   /* how many bits one source bit may taint; 0 for only those that vary */
    uint8_t controls;    /* a bit for each operand that must be defined, counted from the last */
    uint16_t conditions; /* that may be undefined only if they vary */
};

/** @precision may be NULL. Adds to *@exact_count the trials in which it was asked for. */
struct finding doubts_check(const struct claims *claims, const struct rule *rule,
                            const struct precision *precision, unsigned trials, uint64_t *seed,
                            unsigned *exact_count);
