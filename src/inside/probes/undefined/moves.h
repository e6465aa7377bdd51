/* Shorter ways for follow_run's commonest work: a plain move of a word or a vector between memory
 * and a register, as when a struct is copied with its padding. */
#pragma once

#include "probes/undefined/follow.h"

/** The callout for @step, which takes it as its data. That is follow_run where there is no other.
 */
callout_function *moves_callout_for(const struct follow_step *step);
