/* A process's hold on the desk, and the stopping and resuming of its threads. */
#pragma once

#include "probes/debug/state.h"

/** Whether a debugger has the process. If it has gone meanwhile, this undoes all that it set. */
bool session_is_on(void);

/** Whether the process could get a debugger now. */
bool session_is_possible(void);

/** Undoes all that the debugger has set, and lets every thread run. */
void session_end(void);

/** Stops the process for @stop, and returns when the thread may go on or the session is over.
 * False, with nothing done, if another thread is stopping it. */
bool session_stop(struct engine_thread *thread, struct debug_stop stop);

/** For a thread that is held: returns when it no longer is. */
void session_park(struct engine_thread *thread);

/** For the leader: gets a thread that is in a system call to park. False if it will not. */
bool session_fetch(struct engine_thread *other);
