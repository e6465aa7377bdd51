#include "probes/debug/session.h"

#include <asm/ioctls.h>
#include <linux/futex.h>

#include "base/syscall.h"
#include "engine/engine.h"
#include "engine/services/stops.h"
#include "probes/debug/orders.h"
#include "probes/debug/registers.h"
#include "probes/debug/watches.h"
#include "process/process.h"

#define ENDING_SIGNALS \
    (SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGTERM))

enum {
    NAP_MS = 100, /* so often a waiting thread looks whether dowse is still there */
    FETCH_NAPS = 1000,
    EAGER_ROUNDS = 50,
};

/* It rests, since it may wait for long. The futex may be one that dowse wakes. */
static void nap(struct engine_thread *thread, _Atomic uint32_t *word, uint32_t value, long time_ms)
{
    const struct timespec pause = {.tv_nsec = time_ms * 1000 * 1000};
    stops_begin_rest(thread, false);
    RAW_SYSCALL(futex, (long)word, FUTEX_WAIT, value, (long)&pause);
    stops_end_rest(thread);
}

static void wake(_Atomic uint32_t *word)
{
    RAW_SYSCALL(futex, (long)word, FUTEX_WAKE, INT32_MAX);
}

static bool is_served(void)
{
    return process.has_ledger && ledger_is_served(process.ledger.control);
}

void session_end(void)
{
    engine_lock();
    if (debugging.is_attached) {
        steering_clear_traps();
        watches_clear();
        debugging.new_action = THREAD_RUNS;
        THREADS_EACH (thread)
            for (unsigned i = 0; !thread->is_free && i < thread->debug->call_count; i++)
                steering_set_trap(thread->debug->calls[i].return_address, true);
        debugging.is_attached = false;
        THREADS_EACH (thread) {
            thread->debug->action = THREAD_RUNS;
            wake(&thread->debug->action);
        }
    }
    engine_unlock();
}

bool session_is_on(void)
{
    if (debugging.is_attached && (debugging.desk->owner != debugging.pid || !is_served()))
        session_end();
    return debugging.is_attached;
}

/* dowse could not reach a process in another PID namespace by the ID that it knows of itself. */
bool session_is_possible(void)
{
    uint32_t owner = debugging.desk->owner;
    return is_served() && !process.ledger.header->has_other_pids &&
           (owner == DESK_FREE || (owner != DESK_CLOSED && debugging.desk->has_ended));
}

/* To wait for an owner that runs could be to wait for ever, since it may be waiting for this one.
 */
static bool take_desk(struct engine_thread *thread)
{
    while (session_is_possible()) {
        uint32_t owner = DESK_FREE;
        if (atomic_compare_exchange_strong(&debugging.desk->owner, &owner, debugging.pid)) {
            debugging.is_attached = true;
            return true;
        }
        nap(thread, &debugging.desk->owner, owner, NAP_MS);
    }
    return false;
}

/* Returns whether all threads have halted by now. */
static bool hold_all(void)
{
    bool have_halted = true;
    engine_lock();
    debugging.new_action = THREAD_IS_HELD;
    THREADS_EACH (other) {
        if (!stops_includes(other) || !debugging.is_attached)
            continue;
        other->debug->action = THREAD_IS_HELD;
        uint32_t presence = other->debug->presence;
        have_halted &=
            presence == THREAD_IS_PARKED || (presence == THREAD_IS_IN_CALL && other->is_resting);
    }
    engine_unlock();
    return have_halted;
}

static void do_nothing(struct engine_thread *thread, const void *data)
{
    (void)thread, (void)data;
}

/* A stop of the engine's gets the threads out of the cache, and they park on their way back. */
static void halt_all(struct engine_thread *thread)
{
    for (unsigned round = 0; !hold_all() && session_is_on(); round++) {
        stops_run(thread, do_nothing, NULL);
        if (round < EAGER_ROUNDS)
            RAW_SYSCALL(sched_yield, 0);
        else
            nap(thread, &thread->debug->action, THREAD_IS_HELD, 1);
    }
}

bool session_fetch(struct engine_thread *other)
{
    struct debug_thread *own = other->debug;
    if (own->presence != THREAD_IS_PARKED)
        steering_call(other);
    for (unsigned naps = 0; naps < FETCH_NAPS && own->presence != THREAD_IS_PARKED; naps++)
        nap(thread_current(), &own->presence, own->presence, 1);
    return own->presence == THREAD_IS_PARKED;
}

/* A thread that is already waiting for the terminal would get what is typed for the debugger. */
static void fetch_readers_of_terminal(void)
{
    THREADS_EACH (other) {
        const struct debug_thread *own = other->debug;
        uint64_t number = own->shown.general[RAX];
        uint8_t modes[64];
        if (stops_includes(other) && own->presence == THREAD_IS_IN_CALL &&
            (number == SYS_read || number == SYS_readv) &&
            RAW_SYSCALL(ioctl, own->shown.general[RDI], TCGETS, (long)modes) == 0)
            session_fetch(other);
    }
}

/* No signal is delivered during a stop, yet Ctrl-C must end a wait for a debugger. */
static bool is_asked_to_end(void)
{
    uint64_t signals = 0;
    RAW_SYSCALL(rt_sigpending, (long)&signals, sizeof signals);
    THREADS_EACH (other)
        if (stops_includes(other) && other->has_signal)
            signals |= SIGNAL_BIT(other->signal.info.si_signo);
    return signals & ENDING_SIGNALS;
}

static bool await_order(struct engine_thread *thread)
{
    struct debug_desk *desk = debugging.desk;
    desk->turn = TURN_DOWSE;
    wake(&desk->turn);
    for (uint32_t turn; session_is_on(); nap(thread, &desk->turn, turn, NAP_MS)) {
        if ((turn = desk->turn) == TURN_ORDER)
            return true;
        uint32_t owner = debugging.pid;
        if (!desk->is_connected && is_asked_to_end())
            atomic_compare_exchange_strong(&desk->owner, &owner, DESK_CLOSED);
    }
    return false;
}

static const struct debug_plan *find_plan(uint32_t tid, size_t count)
{
    const union desk_data *data = &debugging.desk->data;
    for (size_t i = 0; i < min_u64(count, ARRAY_COUNT(data->plans)); i++)
        if (!data->plans[i].tid || data->plans[i].tid == tid)
            return &data->plans[i];
    return NULL;
}

static void follow_plan(struct debug_thread *own, const struct debug_plan *plan)
{
    own->step_range = plan->range;
    own->has_stepped = false;
    /* A thread may be held again before it has run, and must not lose its signal. */
    if (plan->signal && plan->signal <= SIGNAL_MAX)
        own->given_signal = plan->signal;
    own->action = plan->steps ? THREAD_STEPS : THREAD_RUNS;
    wake(&own->action);
}

static void resume(struct debug_order order)
{
    engine_lock();
    THREADS_EACH (other)
        if (stops_includes(other))
            registers_commit(other->debug);
    watches_commit();
    /* A thread that the debugger does not know yet runs, as it would under ptrace. */
    debugging.new_action = THREAD_RUNS;
    THREADS_EACH (other) {
        const struct debug_plan *plan = find_plan(other->tid, order.value);
        if (stops_includes(other) && order.verb == ORDER_RESUME && plan)
            follow_plan(other->debug, plan);
    }
    debugging.desk->turn = TURN_RUNNING;
    wake(&debugging.desk->turn);
    if (order.verb == ORDER_DETACH)
        session_end();
    engine_unlock();
}

static void lead(struct engine_thread *thread, struct debug_stop stop)
{
    struct debug_desk *desk = debugging.desk;
    halt_all(thread);
    if (!session_is_on())
        return;
    if (desk->shares_terminal)
        fetch_readers_of_terminal();
    stop.tid = thread->tid;
    stop.ledger = process.ledger.number;
    desk->stop = stop;
    desk->wants_stop = desk->is_executing = false;
    while (await_order(thread)) {
        struct debug_order order = desk->order;
        if (order.verb == ORDER_RESUME || order.verb == ORDER_DETACH) {
            resume(order);
            return;
        }
        desk->answer = orders_carry_out(thread, order, &desk->data);
    }
}

static bool take_lead(void)
{
    return !atomic_exchange(&debugging.has_leader, true);
}

static void begin_parking(struct engine_thread *thread)
{
    registers_save(thread, &thread->debug->shown);
    thread->debug->presence = THREAD_IS_PARKED;
}

/* A call may reach a thread that is held while others run, and then that one leads. */
static void stay_parked(struct engine_thread *thread)
{
    struct debug_thread *own = thread->debug;
    do {
        own->presence = THREAD_IS_PARKED;
        while (own->action == THREAD_IS_HELD && session_is_on()) {
            if (debugging.desk->wants_stop && take_lead()) {
                lead(thread, (struct debug_stop){.cause = DEBUG_INTERRUPT});
                debugging.has_leader = false;
            } else {
                nap(thread, &own->action, THREAD_IS_HELD, NAP_MS);
            }
        }
        /* Both are sequentially consistent: either this thread sees that it is held again, or the
         * next leader sees that it has left. */
        own->presence = THREAD_IS_AWAY;
    } while (own->action == THREAD_IS_HELD && debugging.is_attached);
    registers_load(thread);
}

void session_park(struct engine_thread *thread)
{
    begin_parking(thread);
    stay_parked(thread);
}

bool session_stop(struct engine_thread *thread, struct debug_stop stop)
{
    if (!take_lead())
        return false;
    begin_parking(thread);
    if (debugging.is_attached || take_desk(thread))
        lead(thread, stop);
    debugging.has_leader = false;
    stay_parked(thread);
    return true;
}
