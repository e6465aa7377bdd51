/* Has a thread of a stopped process make system calls, or call a function, for dowse.
 *
 * dowse may be killed at any moment, and the thread then runs on with whatever registers it has. So
 * it never has any that do not lead back. Its own registers and signal mask are first put on its
 * stack, and each errand ends in a few instructions that take them from there and begin any
 * interrupted system call again. While dowse lives, it stops the thread before those, and gives it
 * the next errand or its own registers, each in one step. The instructions stay in the process, in
 * the unused end of a page of code, since a thread that has lost its dowse may be running them. */
#pragma once

#include "target/target.h"

struct errand {
    struct target *target;
    pid_t tid; /* 0 once it has ended, or has its own registers again */
    int memory;
    struct user_regs_struct registers; /* its own */
    uint64_t signal_mask, code, frame;
};

/** Whether @thread has yet to come back from the errand of a dowse that was killed. */
bool errand_is_under_way(const struct target *target, const struct target_thread *thread);

/** The memory of a stopped process, for errand_write and errand_begin; or -1. */
int errand_open_memory(const struct target *target);

/** Also writes to code. A write within one page happens whole or not at all. */
bool errand_write(int memory, uint64_t address, const void *bytes, size_t count);

/** Chooses a thread. The error's code is EAGAIN if none suits just now. No other thread of dowse
 * may be running until errand_end, which is safe after a failure too. */
struct error *errand_begin(struct errand *errand, struct target *target, int memory);
void errand_end(struct errand *errand);

/** Returns the result or minus the error number, which is ESRCH if the thread has ended. */
long errand_system_call(struct errand *errand, long number, const long arguments[6]);
#define ERRAND(errand, name, ...) \
    errand_system_call(errand, SYS_##name, (const long[6]){__VA_ARGS__})

/** Told of each system call of a function, when it begins and when it returns. */
struct errand_observer {
    void (*on_call)(void *context, const struct errand *errand,
                    const struct user_regs_struct *registers);
    void *context;
};

/** The same for a function of two arguments. It must bring its own stack, and change no register
 *  but the general ones that a call may. @observer may be NULL. */
long errand_call(struct errand *errand, uint64_t function, long first, long second,
                 const struct errand_observer *observer);
