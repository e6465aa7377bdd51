/* Most system calls go on unnoticed after a thread was stopped, but some fail with EINTR; signal(7)
 * lists them. A program that has no signal handlers need not expect that. */
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include "base/macros.h"

/** If ptrace has just broken such a call in @tid, makes the kernel begin it again. That renews its
 *  time limit, so a wait that would never end under a stop every @period_us keeps its EINTR. */
void restart_interrupted_call(pid_t tid, const struct user_regs_struct *registers,
                              uint64_t period_us);

/** The system call that a stopped thread will make when it goes on, since it was interrupted in
 *  one; or -1. */
long restart_pending_call(const struct user_regs_struct *registers);

/** For a thread whose seccomp filter may forbid restart_syscall: if it would make that call, it
 *  makes its own again instead. That renews its time limit. */
void restart_from_beginning(pid_t tid, const struct user_regs_struct *registers);
