/* The engine's side of signals. It has the kernel's handler for every signal that the program
 * handles or would die of, and for all faults. It holds such a signal, with all others blocked,
 * until the thread is between two instructions; engine/linux/signal_frame.h then delivers it. */
#pragma once

#include "engine/linux/signal_mask.h"
#include "engine/probe.h"

enum {
    HANDLER_DEFAULT,
    HANDLER_IGNORE
};

/** Takes over the actions and the mask that the process was started with. */
void signals_init(struct engine_thread *thread);

/** Makes the actions of @thread those of the whole process, in the child of a fork. */
void signals_after_fork(struct engine_thread *thread);

/** Needs the engine's lock. */
void signals_set_action(struct engine_thread *thread, int number, struct signal_action action);
long signals_rt_sigaction(struct engine_thread *thread, const long arguments[6]);

/** The signals of faults that the program ignores. The engine has a handler for them all the same.
 */
uint64_t signals_ignored_faults(const struct engine_thread *thread);

/** Around an exec, which hands on only what the kernel itself ignores. */
void signals_ignore_in_kernel(struct engine_thread *thread, uint64_t signals, bool ignores);

/** Hands a signal back to the kernel, for the calling thread. */
void signals_queue(const siginfo_t *info);

/** Holds a fault of the instruction at rip, unless another signal is held already. */
void signals_raise_fault(struct engine_thread *thread, int number, int code, uint64_t address);
