/* Each thread's record: its place in the ledger, and its sites.
 *
 * A record is never released, since a thread may allocate up to its last instruction. A new thread
 * takes over the record of one that the kernel says is gone. */
#pragma once

#include "process/stacks/site_cache.h"

struct process_thread {
    volatile bool busy;    /* it is changing the table of live blocks, so dowse must not read it */
    uint32_t index;        /* in the ledger's threads */
    uint64_t newest_block; /* for counting short-lived blocks */
    volatile uint64_t visits;     /* how often it has ceased to be busy */
    struct process_thread *inner; /* for a signal handler that allocates while this is busy */
    struct process_thread *older;
    _Atomic pid_t tid;
    struct range signal_stack; /* if the tracker has made one for it */
    struct site_cache sites;
};

static inline void process_thread_leave(struct process_thread *thread)
{
    atomic_signal_fence(memory_order_seq_cst);
    thread->visits++;
    thread->busy = false;
}

/** A record for the calling thread, whose stack lies below @stack_top; NULL if there is no room.
 *  One that @is_inner is to be the `inner` of another. */
struct process_thread *process_thread_take(uint64_t stack_top, bool is_inner);

/** Tells the ledger that @thread, and those within it, now belong to the calling thread. */
void process_thread_describe(struct process_thread *thread);

/** For a thread that has found the ledger's `attention` set. Waits, if it @may_wait, while dowse
 *  wants that. Returns whether the ledger may be written. */
bool process_thread_attend(bool may_wait);

struct threads_progress {
    bool is_at_rest; /* no thread is busy */
    uint64_t steps;  /* once they were at rest, this differs if any has been busy since */
};

struct threads_progress process_threads_progress(void);

/** For process_reopen. The surviving thread is then yet to be described. */
void process_threads_after_fork(void);
