/* Catches the signals that would kill the process, so that it can be checked for leaks first.
 * The program sees its own dispositions and signal stacks, never ours. */
#pragma once

#include "base/macros.h"

void signals_start(void);

/** If the program has left @signal at its default, removes our handler and returns true. */
bool signals_restore_default(int signal);

/** Makes @signal reach the tracker in this thread, though the program blocks, ignores or handles
 * it.
 */
void signals_insist_on(int signal);
