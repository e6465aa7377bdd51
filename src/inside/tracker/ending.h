/* The last moment of a process: the tracker tells dowse, and waits while it looks for leaks. */
#pragma once

#include <ucontext.h>

#include "base/macros.h"

void ending_find_next(void);

/** Registers the exit handlers. Being the first, they run last. */
void ending_start(void);

/** The process is about to die of @signal. Returns once dowse has had its look. */
void ending_by_signal(int signal, const ucontext_t *context);

/** Whether the signal that interrupted @context was raised by abort. */
bool ending_is_abort(const ucontext_t *context);
