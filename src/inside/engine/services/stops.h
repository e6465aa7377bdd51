/* Stops all of the program's threads for a while. No signal is sent, so no system call is
 * interrupted, and no translation is lost.
 *
 * A thread *rests* while its record holds the program's registers and it does nothing for the
 * program or the probe. It cannot end a rest during a stop. One that is in a system call rests
 * there already, and the others come out of the cache as they do for a flush. */
#pragma once

#include "engine/thread.h"

/** Calls @function(@thread, @data) while all other threads rest. The caller must hold no lock, and
 *  may itself rest first for another thread's stop.
 *
 *  The threads are those of `threads` for which stops_includes holds. Their records have the
 * general registers, the flags, rip, `fs_base` and xmm0 to xmm15; other vector state stays in the
 * processor.
 *  @function may change the registers of one that is not `is_in_system_call`. One that is has rip
 *  after the instruction and the call's number in rax, and the kernel may still be filling its
 *  buffers. */
void stops_run(struct engine_thread *thread, callout_function *function, const void *data);

/** A guest may be killed at any time, so nobody waits for it. */
static inline bool stops_includes(const struct engine_thread *thread)
{
    return !thread->is_free && !thread->is_guest;
}

/** Around a wait that may depend on another thread of the program. The thread must hold no lock. */
void stops_begin_rest(struct engine_thread *thread, bool is_in_system_call);
void stops_end_rest(struct engine_thread *thread);

/** For the engine, in the child of a fork. */
void stops_after_fork(void);
