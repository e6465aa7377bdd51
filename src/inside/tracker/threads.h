/* The way into and out of the tracker. */
#pragma once

#include "process/threads.h"
#include "tracker/tracker.h"

extern THREAD_LOCAL struct process_thread *thread_self;

/** A fatal signal that came while the thread was busy, or 0. */
extern THREAD_LOCAL volatile int thread_held_signal;

struct process_thread *thread_enter_slow(void);
void thread_raise_held_signal(void);

/** The record to count with, now marked busy, or NULL if this call is only to be passed on. */
__attribute__((always_inline)) static inline struct process_thread *thread_enter(void)
{
    struct process_thread *thread = thread_self;
    if (unlikely(!thread || thread->busy || tracker_page.phase != TRACKER_RECORDING ||
                 process.ledger.header->attention))
        return thread_enter_slow();
    thread->busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    return thread;
}

static inline void thread_leave(struct process_thread *thread)
{
    process_thread_leave(thread);
    if (unlikely(thread_held_signal))
        thread_raise_held_signal();
}

/** On the main thread, before it first enters. */
void threads_start(void);

/** Lets this thread report a stack overflow even if it never allocates. */
void threads_give_signal_stack(void);

/** Whether @base is the signal stack that the tracker gave to this thread. */
bool threads_is_own_signal_stack(const void *base);

/** Whether the process has no other thread. False if there is no /proc to say. */
bool threads_is_only_one(void);
