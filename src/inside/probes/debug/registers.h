/* A thread's registers as a debugger sees and changes them. */
#pragma once

#include "probes/debug/state.h"

/** Those of the record. The caller's own thread has all its vector registers filled in, and a
 *  resting one only xmm0 to xmm15. */
void registers_save(const struct engine_thread *thread, struct debug_registers *out);

/** For the leader. The change lapses unless registers_commit follows. */
void registers_change(struct debug_thread *own, const struct debug_registers *wanted);

/** For the leader, when the debugger lets the process go on. */
void registers_commit(struct debug_thread *own);

/** For a thread that ceases to be parked: takes on what was committed. */
void registers_load(struct engine_thread *thread);

/** Without a debugger: if the thread has returned from a function that one called, puts it back
 *  where it was before, and returns true. */
bool registers_undo_call(struct engine_thread *thread);
