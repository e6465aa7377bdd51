#include "tracker/threads.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "base/syscall.h"
#include "ledger/writer/footprint.h"
#include "ledger/writer/private_memory.h"

enum {
    /* A handler of the program's that asks for a signal stack, and has none, runs on ours. */
    SIGNAL_STACK_BYTES = 512 << 10,
    MOST_NESTED_HANDLERS = 8,
};

THREAD_LOCAL struct process_thread *thread_self;
THREAD_LOCAL volatile int thread_held_signal;

extern void *__libc_stack_end;

static uint64_t first_thread_pointer;

void threads_start(void)
{
    first_thread_pointer = (uintptr_t)__builtin_thread_pointer();
}

/* glibc puts a thread's control block at the top of its stack, except for the first thread. */
static uint64_t stack_top(void)
{
    uint64_t thread_pointer = (uintptr_t)__builtin_thread_pointer();
    return thread_pointer == first_thread_pointer ? (uintptr_t)__libc_stack_end : thread_pointer;
}

static void install_signal_stack(struct process_thread *thread)
{
    stack_t present;
    if (RAW_SYSCALL(sigaltstack, 0, (long)&present) != 0 || !(present.ss_flags & SS_DISABLE))
        return;
    if (!thread->signal_stack.end) {
        long address = private_take_reserved(SIGNAL_STACK_BYTES);
        if (!address)
            address = footprint_map(0, SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
        if (address < 0)
            return;
        thread->signal_stack = range_at(address, SIGNAL_STACK_BYTES);
        process.ledger.threads[thread->index].signal_stack = thread->signal_stack;
    }
    stack_t ours = {.ss_sp = (void *)thread->signal_stack.start, .ss_size = SIGNAL_STACK_BYTES};
    RAW_SYSCALL(sigaltstack, (long)&ours, 0);
}

/* Gives *@slot a record, unless a signal handler has just done so. */
static void fill_slot(struct process_thread **slot)
{
    uint64_t mask = tracker_block_signals();
    if (!*slot) {
        bool is_inner = slot != &thread_self;
        *slot = process_thread_take(stack_top(), is_inner);
        if (*slot && !is_inner)
            install_signal_stack(*slot);
    }
    tracker_restore_signals(mask);
}

struct process_thread *thread_enter_slow(void)
{
    if (!tracker_ready())
        return NULL;
    /* glibc never calls its own entry points, so a nested call is a signal handler's. Another
     * allocator may build one entry point on another. */
    bool is_nested = thread_self && thread_self->busy;
    if (is_nested && !tracker.is_glibc)
        return NULL;
    if (!process_thread_attend(!is_nested))
        return NULL;

    struct process_thread **slot = &thread_self;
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

void thread_raise_held_signal(void)
{
    int signal = thread_held_signal;
    thread_held_signal = 0;
    RAW_SYSCALL(tgkill, RAW_SYSCALL(getpid, 0), RAW_SYSCALL(gettid, 0), signal);
}

void threads_give_signal_stack(void)
{
    struct process_thread *thread = thread_enter();
    if (thread)
        thread_leave(thread);
}

bool threads_is_own_signal_stack(const void *base)
{
    return base && thread_self && (uintptr_t)base == thread_self->signal_stack.start;
}

/* A folder has two links, and one more for each folder in it. */
bool threads_is_only_one(void)
{
    struct stat tasks;
    return RAW_SYSCALL(stat, (long)"/proc/self/task", (long)&tasks) == 0 && tasks.st_nlink == 3;
}
