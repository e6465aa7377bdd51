/* The part of `check` that stops a process for a debugger. docs/gdb.md says how it works. */
#pragma once

#include "engine/thread.h"

/** Adds what a debugger needs to the engine's probe, which must be complete by now. */
void debug_start(void);

/* These are for a report of an error, and do nothing without debug_start. */

/** Whether the thread is making an instruction again, whose errors have been counted already. */
bool debug_is_repeating(const struct engine_thread *thread);

/** dowse has just dealt with error @number, as `shown_number` of the ledger says. */
void debug_note_error(struct engine_thread *thread, uint32_t number, uint32_t shown_number);

/** Once the report is complete: stops if that error calls for it. In a callout and before a system
 *  call this does not return. The instruction then begins again, so it must have had no effect yet.
 *  Elsewhere, in a client request and under the engine's lock, the thread stops a little later. */
void debug_after_error(struct engine_thread *thread);
