/* Goes through every opcode that this processor has, with a few examples of each kind of operands.
 * DOWSE_LONG_TESTS=1 makes that twenty rounds. */
#pragma once

#include "claims.h"

typedef struct finding survey_check(const struct claims *claims, uint64_t *seed);

/** Prints the first finding for each mnemonic, and returns how many there were. */
unsigned survey_every_opcode(survey_check *check);
