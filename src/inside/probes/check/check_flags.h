/* What the flags of dowse-valgrind change about errors, and what only its reports need. */
#pragma once

#include "probes/check/check_errors.h"

/** Whether a flag says that @mistake, made at @frame, is no error. */
bool check_flags_excuse(const struct mistake *mistake, const struct unwind_frame *frame);

/** Fills in the thread and the frame that hold the address of @error, which was made at @frame.
 * Needs the engine's lock. */
void check_flags_find_holder(struct ledger_error *error, struct unwind_frame frame);
