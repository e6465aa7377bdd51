/* Each thread's state, and the way into and out of the tracker.
 *
 * A state is never released, since a thread may allocate up to its last instruction. A new thread
 * takes over the state of one that the kernel says is gone. */
#pragma once

#include "process/stacks/site_cache.h"
#include "tracker/tracker.h"

struct thread_state {
    volatile bool busy;         /* inside the tracker or the allocator */
    volatile int held_signal;   /* a fatal one that came while busy */
    uint32_t index;             /* in the ledger's threads */
    uint64_t newest_block;      /* for counting short-lived blocks */
    struct thread_state *inner; /* for a signal handler that allocates while this is busy */
    struct thread_state *older;
    _Atomic pid_t tid;
    void *signal_stack;
    struct site_cache sites;
};

extern THREAD_LOCAL struct thread_state *thread_self;

struct thread_state *thread_enter_slow(void);
void thread_raise_held_signal(struct thread_state *thread);

/** The state to record with, now marked busy, or NULL if this call is only to be passed on. */
__attribute__((always_inline)) static inline struct thread_state *thread_enter(void)
{
    struct thread_state *thread = thread_self;
    if (unlikely(!thread || thread->busy || tracker_page.phase != TRACKER_RECORDING ||
                 tracker.ledger.header->gate))
        return thread_enter_slow();
    thread->busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    return thread;
}

static inline void thread_leave(struct thread_state *thread)
{
    atomic_signal_fence(memory_order_seq_cst);
    thread->busy = false;
    if (unlikely(thread->held_signal))
        thread_raise_held_signal(thread);
}

/** On the main thread, before it first enters. */
void threads_start(void);
void threads_after_fork(void);

/** Lets this thread report a stack overflow even if it never allocates. */
void threads_give_signal_stack(void);

/** Whether @base is the signal stack that the tracker gave to this thread. */
bool threads_is_own_signal_stack(const void *base);
