/* The last moment of a process: the tracker tells dowse, and waits while it looks for leaks. */
#pragma once

#include <link.h>
#include <signal.h>
#include <ucontext.h>

#include "unwind/step.h"

void ending_find_next(void);

/** Registers the exit handlers. Being the first, they run last. */
void ending_start(void);

/** As _exit. It takes the place of libc's, which daemon() and others call from within. */
_Noreturn void ending_exit(int status);

/** Makes the process report when it ends through the _exit of @libc. */
void ending_catch_exit(const struct link_map *libc);

/** The process is about to call exit_group by itself, at @frame. */
void ending_by_system_call(const struct unwind_frame *frame);

/** The process is about to die of @signal. Returns once dowse has had its look. */
void ending_by_signal(const siginfo_t *info, const ucontext_t *context);

/** Whether the signal that interrupted @context was raised by abort. */
bool ending_is_abort(const ucontext_t *context);

/** The system call `exit`, for the only thread. It fails only if a seccomp filter refuses it. */
int ending_exit_last_thread(int status);
