/* The program's side of signals: frames on its stack, just as the kernel makes and reads them. */
#pragma once

#include "engine/cache/cache.h"

/** Acts on the held signal, for a thread that was about to reach rip by @arrival. Returns how it
 *  reaches the new rip. */
enum arrival signal_frame_deliver(struct engine_thread *thread, enum arrival arrival);

/** Forgets the held signal. */
void signal_frame_discard(struct engine_thread *thread);

/** Does rt_sigreturn, after signal_mask_close. Returns how the thread reaches the new rip. */
enum arrival signal_frame_return(struct engine_thread *thread, uint64_t mask);

long signal_frame_sigaltstack(struct engine_thread *thread, const long arguments[6]);

/** Ends the process by @info's signal. A core file shows @thread's own registers. This does not
 *  call the probe's `ending`. */
_Noreturn void signal_frame_die(struct engine_thread *thread, const siginfo_t *info);
