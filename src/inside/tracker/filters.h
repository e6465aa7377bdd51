/* Extends each seccomp filter that the program installs through the C library, so that it allows
 * the tracker's own calls. Strict mode becomes such a filter too. */
#pragma once

#include <signal.h>

#include "base/macros.h"

/** Makes a call of prctl or seccomp for the program, and returns what the C library would. */
long filters_call(long number, const long arguments[6]);

/** In the handler for SIGSYS. If the thread has broken the rules of strict mode, this ends it as
 *  the kernel would. */
void filters_enforce_strict(const siginfo_t *info, const ucontext_t *context);
