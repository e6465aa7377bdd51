/* The engine's side of signals. It has the kernel's handler for every signal that the program
 * handles or would die of. It holds such a signal, with all others blocked, until the thread is
 * between two instructions; engine/linux/signal_frame.h then delivers it. The kernel keeps the
 * mask. */
#pragma once

#include "engine/probe.h"

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

enum {
    HANDLER_DEFAULT,
    HANDLER_IGNORE
};

/** Takes over the actions that the process was started with. */
void signals_init(struct engine_thread *thread);

/** Makes the actions of @thread those of the whole process, in the child of a fork. */
void signals_after_fork(struct engine_thread *thread);

/** Needs the engine's lock. */
void signals_set_action(struct engine_thread *thread, int number, struct signal_action action);
long signals_rt_sigaction(struct engine_thread *thread, const long arguments[6]);

bool signals_default_is_fatal(int number);

/** Blocks all signals, and gives the program's mask. False, with nothing done, if one is held. */
bool signals_block(uint64_t *mask);
void signals_set_mask(uint64_t mask);

/** Hands a signal back to the kernel, for the calling thread. */
void signals_queue(const siginfo_t *info);

/** Holds a fault of the instruction at rip, unless another signal is held already. */
void signals_raise_fault(struct engine_thread *thread, int number, int code, uint64_t address);
