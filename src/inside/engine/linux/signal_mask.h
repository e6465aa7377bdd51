/* The program's signal mask. The kernel keeps it, apart from the signals of faults: it kills a
 * thread that has a fault while that signal is blocked, and the engine must see every fault. So
 * those are blocked in the kernel only while it makes a system call for the program. One that is
 * sent in between is *parked* in the thread's record, and goes back to the kernel for each call.
 *
 * One that is sent to a process with several threads cannot go back, since any running thread would
 * get it again. It is *shared*: the engine keeps it, and sends a *summons* with the same number to
 * a thread that can take it. Only a signal that a signalfd may read has to stay with the kernel. */
#pragma once

#include "engine/probe.h"

#define FAULT_SIGNALS                                                                     \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | \
     SIGNAL_BIT(SIGTRAP))

/** Gives the program's mask, and lets no signal be held until signal_mask_set. Faults still reach
 *  the engine. False, with nothing done, if a signal is held already. */
bool signal_mask_close(uint64_t *mask);

/** Makes @mask the program's, after signal_mask_close or a held signal. */
void signal_mask_set(uint64_t mask);

/** Keeps even faults from the engine until signal_mask_set, for a thread that is without its
 * record.
 */
void signal_mask_block_all(void);

/** The program's mask, if the kernel's is @kernel_mask. */
static inline uint64_t signal_mask_of_program(const struct engine_thread *thread,
                                              uint64_t kernel_mask)
{
    return (kernel_mask & ~FAULT_SIGNALS) | thread->mask.blocked;
}

/** In the engine's handler, for a signal that is no fault. True if the thread cannot take it yet,
 *  and it has been put off. The handler is to return to *@kernel_mask. A summons in *@info becomes
 *  the signal that it stands for. */
bool signal_mask_put_off(struct engine_thread *thread, siginfo_t *info, uint64_t *kernel_mask);

/** Forgets those of @signals that @thread has parked, or that its process shares. */
void signal_mask_discard(struct engine_thread *thread, uint64_t signals);

/** As switch_system_call, while the kernel has the program's own mask and pending signals. For any
 *  call that may wait, look at signals or execute a program. */
long signal_mask_system_call(const struct system_call *call);

/** As signal_mask_system_call, for a call that waits with @mask in place of the program's. */
long signal_mask_wait(const struct system_call *call, uint64_t mask);

long signal_mask_rt_sigprocmask(const long arguments[6]);
long signal_mask_rt_sigpending(const struct system_call *call);
long signal_mask_rt_sigtimedwait(struct system_call call);
long signal_mask_kill(const struct system_call *call);
long signal_mask_signalfd(const struct system_call *call);
