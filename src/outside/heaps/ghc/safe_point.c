#include "heaps/ghc/safe_point.h"

#include <signal.h>
#include <sys/syscall.h>

enum {
    /* A collection ends, however large the heap. */
    COLLECTION_PATIENCE_FACTOR = 15,

    /* In the runtime without threads. The threaded one starts a task with its pthread_t. */
    TASK_CALL = 8,
    CALL_SUSPENDED_THREAD = 8,
};

static uint64_t capability_word(const struct ghc_runtime *runtime, const struct target *target,
                                uint64_t capability, unsigned field)
{
    return target_word(target, capability + runtime->build.layout->capability.number + field);
}

bool ghc_is_in_haskell(const struct ghc_runtime *runtime, const struct target *target,
                       uint64_t capability)
{
    return (uint8_t)capability_word(runtime, target, capability, CAPABILITY_IN_HASKELL);
}

static bool is_any_in_haskell(const struct ghc_runtime *runtime, const struct target *target)
{
    return VECTOR_ANY(capability, &runtime->capabilities,
                      ghc_is_in_haskell(runtime, target, *capability));
}

/* The collector's first act, once it has all the capabilities, is to block the program's signals.
 * It saves the old mask in a static variable, where the C library would use its stack. */
static bool begins_collection(const struct ghc_runtime *runtime, const struct target_thread *thread)
{
    const struct user_regs_struct *call = &thread->registers;
    return call->orig_rax == SYS_rt_sigprocmask && (int)call->rdi == SIG_BLOCK &&
           range_contains(runtime->build.module, call->rdx);
}

/* Without threads, the scheduler itself waits for input, timers and signals. */
static bool is_scheduler_waiting(const struct ghc_runtime *runtime, const struct target *target,
                                 const struct target_thread *thread)
{
    uint64_t call = thread->registers.orig_rax;
    return !runtime->build.layout->is_threaded && thread->tid == target->pid &&
           (call == SYS_select || call == SYS_pselect6 || call == SYS_pause);
}

static bool is_in_use(const struct ghc_runtime *runtime, const struct target *target,
                      uint64_t capability)
{
    uint64_t task = capability_word(runtime, target, capability, CAPABILITY_TASK);
    if (!task || runtime->build.layout->is_threaded)
        return task;
    uint64_t call = target_word(target, task + TASK_CALL);
    return call && !target_word(target, call + CALL_SUSPENDED_THREAD);
}

static bool marks_safe_point(const struct ghc_runtime *runtime, const struct target *target,
                             const struct target_thread *thread)
{
    return (begins_collection(runtime, thread) || is_scheduler_waiting(runtime, target, thread)) &&
           !is_any_in_haskell(runtime, target);
}

bool ghc_is_at_safe_point(const struct ghc_runtime *runtime, const struct target *target)
{
    if (VECTOR_ANY(thread, &target->threads, marks_safe_point(runtime, target, thread)))
        return true;
    return !VECTOR_ANY(capability, &runtime->capabilities,
                       ghc_is_in_haskell(runtime, target, *capability) ||
                           is_in_use(runtime, target, *capability));
}

static bool is_awaited(void *context, const struct target *target,
                       const struct target_thread *thread)
{
    const struct ghc_meeting *wait = context;
    return marks_safe_point(&wait->runtime, target, thread);
}

static bool must_go_on(void *context, const struct target *target, uint64_t waited_us)
{
    const struct ghc_meeting *wait = context;
    if (ghc_is_at_safe_point(&wait->runtime, target))
        return false;
    bool may_be_collecting = !is_any_in_haskell(&wait->runtime, target);
    return waited_us < wait->patience_us * (may_be_collecting ? COLLECTION_PATIENCE_FACTOR : 1);
}

struct meeting *ghc_meeting_init(struct ghc_meeting *storage, struct target *running,
                                 uint64_t patience_us)
{
    storage->patience_us = patience_us;
    storage->meeting = (struct meeting){must_go_on, is_awaited, storage, 0};
    /* Whoever reads the heap meets the same error, and reports it. */
    AUTO(error_destroy) struct error *error = ghc_runtime_find(&storage->runtime, running, NULL);
    return !error && storage->runtime.stable_pointers.end ? &storage->meeting : NULL;
}
