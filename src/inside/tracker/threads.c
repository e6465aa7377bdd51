#include "tracker/threads.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/syscall.h"
#include "ledger/writer/private_memory.h"

enum {
    /* The first threads each keep a state, so that reports can tell them apart. */
    DISTINCT_THREADS = 64,
    STATES_TRIED = 8,
    /* A handler of the program's that asks for a signal stack, and has none, runs on ours. */
    SIGNAL_STACK_BYTES = 512 << 10,
    MOST_NESTED_HANDLERS = 8,
    /* The tid of a state that no thread may take over. */
    NOT_REUSABLE = -1,
};

THREAD_LOCAL struct thread_state *thread_self;

extern void *__libc_stack_end;

static struct thread_state *_Atomic newest_state, *_Atomic next_to_try;
static uint64_t first_thread_pointer;

void threads_start(void)
{
    first_thread_pointer = (uintptr_t)__builtin_thread_pointer();
    site_cache_start();
}

/* glibc puts a thread's control block at the top of its stack, except for the first thread. */
static uint64_t stack_top(void)
{
    uint64_t thread_pointer = (uintptr_t)__builtin_thread_pointer();
    return thread_pointer == first_thread_pointer ? (uintptr_t)__libc_stack_end : thread_pointer;
}

static void describe_thread(const struct thread_state *thread)
{
    struct ledger_thread *record = &tracker.ledger.threads[thread->index];
    record->busy_address = (uintptr_t)&thread->busy;
    record->tid = RAW_SYSCALL(gettid, 0);
    RAW_SYSCALL(prctl, PR_GET_NAME, (long)record->name);
}

static struct thread_state *state_create(pid_t tid)
{
    struct thread_state *thread = private_allocate(sizeof *thread);
    if (!thread) {
        ledger_writer_stop(&tracker.ledger, ENOMEM);
        return NULL;
    }
    thread->index = ledger_writer_claim(&tracker.ledger, LEDGER_THREADS, 1);
    if (!thread->index)
        return NULL;
    thread->sites.index.thread = thread->index;
    thread->tid = tid;
    thread->older = newest_state;
    while (!atomic_compare_exchange_weak(&newest_state, &thread->older, thread))
        ;
    return thread;
}

static struct thread_state *state_take_over(pid_t tid)
{
    if (tracker.ledger.claimed[LEDGER_THREADS] <= DISTINCT_THREADS)
        return NULL;
    for (unsigned i = 0; i < STATES_TRIED; i++) {
        struct thread_state *thread = next_to_try;
        thread = thread ? thread : newest_state;
        next_to_try = thread->older;
        pid_t owner = thread->tid;
        if (owner == NOT_REUSABLE || RAW_SYSCALL(tgkill, tracker.pid, owner, 0) != -ESRCH ||
            thread->busy || !atomic_compare_exchange_strong(&thread->tid, &owner, tid))
            continue;
        tracker.ledger.threads[thread->index].reused = true;
        return thread;
    }
    return NULL;
}

static void install_signal_stack(struct thread_state *thread)
{
    stack_t present;
    if (RAW_SYSCALL(sigaltstack, 0, (long)&present) != 0 || !(present.ss_flags & SS_DISABLE))
        return;
    if (!thread->signal_stack) {
        long address = RAW_SYSCALL(mmap, 0, SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
        if (address < 0)
            return;
        thread->signal_stack = (void *)address;
        tracker.ledger.threads[thread->index].signal_stack =
            (struct range){address, address + SIGNAL_STACK_BYTES};
    }
    stack_t ours = {.ss_sp = thread->signal_stack, .ss_size = SIGNAL_STACK_BYTES};
    RAW_SYSCALL(sigaltstack, (long)&ours, 0);
}

/* Gives *@slot a state, unless a signal handler has just done so. */
static void fill_slot(struct thread_state **slot)
{
    uint64_t mask = tracker_block_signals();
    if (!*slot) {
        bool is_inner = slot != &thread_self;
        pid_t tid = is_inner ? NOT_REUSABLE : RAW_SYSCALL(gettid, 0);
        struct thread_state *thread = is_inner ? NULL : state_take_over(tid);
        *slot = thread = thread ? thread : state_create(tid);
        if (thread && !is_inner)
            install_signal_stack(thread);
        for (; thread; thread = thread->inner) {
            describe_thread(thread);
            site_cache_adopt(&thread->sites, stack_top());
        }
    }
    tracker_restore_signals(mask);
}

struct thread_state *thread_enter_slow(void)
{
    if (!tracker_ready())
        return NULL;
    /* glibc never calls its own entry points, so a nested call is a signal handler's. Another
     * allocator may build one entry point on another. */
    bool is_nested = thread_self && thread_self->busy;
    if (is_nested && !tracker.is_glibc)
        return NULL;
    _Atomic uint32_t *gate = &tracker.ledger.header->gate;
    if (!is_nested && *gate & LEDGER_RISEN)
        ledger_writer_await_snapshot(&tracker.ledger);
    if (!is_nested)
        ledger_writer_wait(&tracker.ledger, gate, LEDGER_HOLD);
    if (*gate & LEDGER_STOPPED)
        return NULL;

    struct thread_state **slot = &thread_self;
    for (unsigned depth = 0; *slot && (*slot)->busy; depth++) {
        if (depth == MOST_NESTED_HANDLERS)
            return NULL;
        slot = &(*slot)->inner;
    }
    if (!*slot)
        fill_slot(slot);
    if (*slot)
        (*slot)->busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    return *slot;
}

void thread_raise_held_signal(struct thread_state *thread)
{
    int signal = thread->held_signal;
    thread->held_signal = 0;
    RAW_SYSCALL(tgkill, RAW_SYSCALL(getpid, 0), RAW_SYSCALL(gettid, 0), signal);
}

void threads_after_fork(void)
{
    for (struct thread_state *thread = newest_state; thread; thread = thread->older)
        tracker.ledger.threads[thread->index].busy_address = 0;
    if (thread_self)
        thread_self->tid = RAW_SYSCALL(gettid, 0);
    for (struct thread_state *thread = thread_self; thread; thread = thread->inner)
        describe_thread(thread);
}

void threads_give_signal_stack(void)
{
    struct thread_state *thread = thread_enter();
    if (thread)
        thread_leave(thread);
}

bool threads_is_own_signal_stack(const void *base)
{
    return base && thread_self && base == thread_self->signal_stack;
}
