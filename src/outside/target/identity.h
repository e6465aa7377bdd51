/* Who a live process or thread is, as /proc tells it. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

/** The last number on the line of the thread's status that has @label, such as "Seccomp". It is
 *  @otherwise if there is no such line. */
long identity_status_number(pid_t tid, const char *label, long otherwise);

/** The ID that the thread has in its own PID namespace. */
pid_t identity_own_pid(pid_t tid);

/** /proc shows a process's memory only through a thread that is alive, as the main one need not be.
 *  0 if there is none. */
pid_t identity_live_thread(pid_t pid);

bool identity_has_shadow_stack(pid_t tid);

/** Whether the thread belongs to a dowse that is not this one, and is not suspended. */
bool identity_is_other_dowse(pid_t tid);
