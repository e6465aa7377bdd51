#include "process/threads.h"

#include <errno.h>
#include <sys/prctl.h>

#include "base/syscall.h"
#include "ledger/writer/private_memory.h"
#include "process/inheritance.h"

enum {
    /* The first threads each keep a record, so that reports can tell them apart. */
    DISTINCT_THREADS = 64,
    RECORDS_TRIED = 8,
    /* The tid of a record that no thread may take over. */
    NOT_REUSABLE = -1,
};

static struct process_thread *_Atomic newest, *_Atomic next_to_try;

static struct process_thread *create(pid_t tid)
{
    struct process_thread *thread = private_allocate(sizeof *thread);
    if (!thread) {
        ledger_writer_stop(&process.ledger, ENOMEM);
        return NULL;
    }
    thread->index = ledger_writer_claim(&process.ledger, LEDGER_THREADS, 1);
    if (!thread->index)
        return NULL;
    thread->sites.index.thread = thread->index;
    thread->tid = tid;
    thread->older = newest;
    while (!atomic_compare_exchange_weak(&newest, &thread->older, thread))
        ;
    return thread;
}

static struct process_thread *take_over(pid_t tid)
{
    if (process.ledger.claimed[LEDGER_THREADS] <= DISTINCT_THREADS || !newest)
        return NULL;
    for (unsigned i = 0; i < RECORDS_TRIED; i++) {
        struct process_thread *thread = next_to_try;
        thread = thread ? thread : newest;
        next_to_try = thread->older;
        pid_t owner = thread->tid;
        /* Not tgkill: the owner may be the child of a vfork. */
        if (owner == NOT_REUSABLE || RAW_SYSCALL(tkill, owner, 0) != -ESRCH || thread->busy ||
            !atomic_compare_exchange_strong(&thread->tid, &owner, tid))
            continue;
        process.ledger.threads[thread->index].reused = true;
        return thread;
    }
    return NULL;
}

void process_thread_describe(struct process_thread *thread)
{
    pid_t tid = RAW_SYSCALL(gettid, 0);
    for (; thread; thread = thread->inner) {
        struct ledger_thread *record = &process.ledger.threads[thread->index];
        if (thread->tid != NOT_REUSABLE)
            thread->tid = tid;
        record->busy_address = (uintptr_t)&thread->busy;
        record->tid = tid;
        RAW_SYSCALL(prctl, PR_GET_NAME, (long)record->name);
    }
}

struct process_thread *process_thread_take(uint64_t stack_top, bool is_inner)
{
    pid_t tid = is_inner ? NOT_REUSABLE : RAW_SYSCALL(gettid, 0);
    struct process_thread *thread = is_inner ? NULL : take_over(tid);
    thread = thread ? thread : create(tid);
    process_thread_describe(thread);
    for (struct process_thread *each = thread; each; each = each->inner)
        site_cache_adopt(&each->sites, stack_top);
    /* Only the main thread's stack is sure to have nothing of the program's just below it. */
    const struct ledger_header *header = process.ledger.header;
    if (thread && tid == process.pid && !header->forked && !header->sample_bytes &&
        !process.ledger.control->keep_leftovers)
        thread->sites.wiped_stack_top = stack_top;
    return thread;
}

bool process_thread_attend(bool may_wait)
{
    _Atomic uint32_t *attention = &process.ledger.header->attention;
    if (may_wait && *attention == LEDGER_FORKING)
        inheritance_wait();
    if (may_wait && *attention == LEDGER_RISEN)
        letters_ask(&process.ledger, LETTER_PEAK, 0, NULL);
    if (may_wait)
        letters_wait(&process.ledger, attention, LEDGER_HOLD);
    return !(*attention & LEDGER_STOPPED);
}

struct threads_progress process_threads_progress(void)
{
    struct threads_progress progress = {.is_at_rest = true};
    for (const struct process_thread *thread = newest; thread; thread = thread->older) {
        progress.steps += thread->visits;
        /* Without the address, it is a record that an earlier fork caught busy. */
        if (thread->busy) {
            progress.steps++;
            progress.is_at_rest &= !process.ledger.threads[thread->index].busy_address;
        }
    }
    return progress;
}

/* A record that the fork caught busy stays so, and is never used again. */
void process_threads_after_fork(void)
{
    for (struct process_thread *thread = newest; thread; thread = thread->older) {
        process.ledger.threads[thread->index].busy_address = 0;
        if (!thread->busy)
            site_index_after_fork(&thread->sites.index, &process.ledger);
    }
    site_index_unlink_strays(&process.ledger);
}
