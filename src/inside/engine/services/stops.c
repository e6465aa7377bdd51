#include "engine/services/stops.h"

#include <linux/futex.h>

#include "base/syscall.h"
#include "engine/cache/cache.h"
#include "engine/engine.h"

static _Atomic uint32_t is_stopped;
static bool has_closed_cache; /* under the engine's lock */

void stops_begin_rest(struct engine_thread *thread, bool is_in_system_call)
{
    thread->fs_base = thread_fs_base();
    thread->is_in_system_call = is_in_system_call;
    atomic_store_explicit(&thread->is_resting, true, memory_order_release);
}

void stops_end_rest(struct engine_thread *thread)
{
    /* Both are sequentially consistent: either this thread sees the stop, or the one that stops
     * sees this one awake. */
    for (thread->is_resting = false; unlikely(is_stopped); thread->is_resting = false) {
        thread->is_resting = true;
        RAW_SYSCALL(futex, (long)&is_stopped, FUTEX_WAIT_PRIVATE, true);
    }
}

/* The lock keeps a new thread from appearing behind the search. */
static bool try_to_stop(const struct engine_thread *thread)
{
    engine_lock();
    const struct engine_thread *other = threads;
    while (other && (other == thread || !stops_includes(other) || other->is_resting))
        other = other->older;
    if (other && !has_closed_cache) {
        has_closed_cache = true;
        cache_close();
    }
    engine_unlock();
    return !other;
}

static void end_stop(void)
{
    engine_lock();
    if (has_closed_cache)
        cache_reopen();
    has_closed_cache = false;
    is_stopped = false;
    engine_unlock();
}

void stops_run(struct engine_thread *thread, callout_function *function, const void *data)
{
    while (atomic_exchange(&is_stopped, true)) {
        stops_begin_rest(thread, false);
        stops_end_rest(thread);
    }
    while (!try_to_stop(thread))
        RAW_SYSCALL(sched_yield, 0);
    thread->fs_base = thread_fs_base();
    thread->is_in_system_call = false;
    function(thread, data);
    end_stop();
    RAW_SYSCALL(futex, (long)&is_stopped, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

void stops_after_fork(void)
{
    end_stop();
}
