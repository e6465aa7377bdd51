/* Lets a probe decide how each thread goes on, as a debugger must.
 *
 * The probe's `steer` runs whenever a thread has come out of the cache: after a system call, a
 * signal or a fault, at a *trap*, and after steering_abandon. It may wait there, and change any
 * register. Before it returns, it delivers or discards a held signal, calls cache_enter, and then
 * one of the two dispatch_aim functions. Under such a probe the flags are never taken to be dead.
 */
#pragma once

#include "engine/probe.h"
#include "ledger/layout/debug_layout.h"

/** A thread comes to `steer` before the instruction at a trap, which need not be executable. */
void steering_set_trap(uint64_t address, bool is_set);
bool steering_has_trap(uint64_t address);
void steering_clear_traps(void);

/** From a callout or from `before_system_call`, with no lock held: drops what the engine was doing
 *  for the thread, and comes to `steer` with the registers as they are. */
_Noreturn void steering_abandon(void);

/** Sends a call to @thread. It is held like any signal, so it also ends a system call. */
void steering_call(const struct engine_thread *thread);

static inline bool steering_holds_call(const struct engine_thread *thread)
{
    return thread->has_signal && thread->signal.info.si_signo == CALL_SIGNAL &&
           thread->signal.info.si_code == CALL_CODE;
}

/** For the engine, under its lock: ends a block before any trap, or after one instruction if that
 *  @is_alone. True if the block is not to run, since it begins at a trap. */
bool steering_cut(struct block_plan *plan, bool is_alone);
