#include "probes/debug/steer.h"

#include "base/syscall.h"
#include "engine/cache/dispatch.h"
#include "engine/linux/signal_frame.h"
#include "engine/linux/signals.h"
#include "probes/debug/registers.h"
#include "probes/debug/session.h"
#include "probes/debug/watches.h"

/* Those that mean a crash, and so are worth starting a debugger for. */
#define CRASH_SIGNALS (FAULT_SIGNALS | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGSYS))
/* glibc's own two, for cancellation and for setuid. */
#define LIBRARY_SIGNALS (SIGNAL_BIT(CALL_SIGNAL - 1) | SIGNAL_BIT(CALL_SIGNAL))

static void note_step(const struct engine_thread *thread)
{
    struct debug_thread *own = thread->debug;
    own->has_stepped = !range_contains(own->step_range, thread->rip);
}

/* After a system call that has ended. The thread is put back before the instruction. */
static void keep_result_back(struct engine_thread *thread)
{
    struct debug_thread *own = thread->debug;
    long number = (long)own->shown.general[RAX], result = (long)thread->registers[RAX];
    bool is_interruption = result == -EINTR && thread->has_signal && number != SYS_close;
    if (thread->rip != own->shown.rip + SYSTEM_CALL_BYTES ||
        (!is_interruption && own->action != THREAD_IS_HELD))
        return;
    thread->rip = own->shown.rip;
    thread->registers[RAX] = number;
    own->kept = (struct kept_result){thread_place_of(thread), result, is_interruption};
}

/* A call that only a discarded signal has interrupted begins again. */
static void give_result(struct engine_thread *thread, bool has_signal)
{
    struct debug_thread *own = thread->debug;
    own->kept.place = (struct thread_place){0};
    if (own->kept.is_interruption && !has_signal)
        return;
    thread->rip += SYSTEM_CALL_BYTES;
    thread->registers[RAX] = own->kept.result;
    own->repeated = (struct thread_place){0};
    note_step(thread);
}

/* An instruction that ran alone has been made, unless a fault or a callout kept the thread at it.
 */
static void note_progress(struct engine_thread *thread)
{
    struct debug_thread *own = thread->debug;
    if (own->presence == THREAD_IS_IN_CALL) {
        keep_result_back(thread);
        /* The debugger may have asked for a step while the thread was in the call. */
        if (thread->rip != own->shown.rip)
            note_step(thread);
        own->presence = THREAD_IS_AWAY;
    }
    enum departure kind = thread->departure % (1 << DEPARTURE_BITS);
    if (own->runs_alone &&
        (thread->rip != own->alone.rip || kind == DEPARTURE_EXIT || kind == DEPARTURE_MISS)) {
        note_step(thread);
        own->hit.has_happened = own->hit.address;
        if (own->is_repeating)
            own->repeated = (struct thread_place){0};
    }
    own->runs_alone = own->is_repeating = own->is_before_call = false;
}

static bool is_fatal(const struct engine_thread *thread)
{
    const struct held_signal *signal = &thread->signal;
    int number = signal->info.si_signo;
    uint64_t handler = thread->actions[number].handler;
    if (signal->is_fault)
        return handler <= HANDLER_IGNORE || (signal->mask & SIGNAL_BIT(number));
    return handler == HANDLER_DEFAULT && signals_default_is_fatal(number);
}

/* A fault is reported as an error first, so that the user knows why the program has stopped. */
static void look_at_signal(struct engine_thread *thread)
{
    struct debug_thread *own = thread->debug;
    if (!thread->signal.is_fault || own->has_told_fault)
        return;
    own->has_told_fault = true;
    own->is_repeating = thread_is_at(thread, own->repeated);
    debugging.inner->faulted(thread, &thread->signal.info, is_fatal(thread));
    own->is_repeating = false;
}

static bool wants_signal(const struct engine_thread *thread)
{
    const struct debug_thread *own = thread->debug;
    uint32_t number = thread->signal.info.si_signo;
    if (own->standing != SIGNAL_IS_NEW || number == own->passed_signal)
        return false;
    if (own->error && thread->signal.is_fault)
        return true;
    /* A step that ended in a handler would puzzle a debugger that had heard of no signal. */
    uint64_t passed = own->action == THREAD_STEPS ? 0 : debugging.desk->passed_signals;
    if (debugging.is_attached)
        return !(SIGNAL_BIT(number) & (passed | LIBRARY_SIGNALS));
    return (SIGNAL_BIT(number) & CRASH_SIGNALS) && is_fatal(thread);
}

/* A fault will happen again, and is not to be counted again. */
static void discard_signal(struct engine_thread *thread)
{
    struct debug_thread *own = thread->debug;
    own->last_signal = thread->signal;
    if (thread->signal.is_fault)
        own->repeated = own->told_at;
    own->standing = SIGNAL_IS_NEW;
    own->has_told_fault = false;
    signal_frame_discard(thread);
}

/* The debugger took the signal away for a call of a function, or has thought of it itself. */
static void raise_signal(struct engine_thread *thread, int number)
{
    struct debug_thread *own = thread->debug;
    bool is_known = own->last_signal.info.si_signo == number;
    uint64_t mask;
    if (is_known && own->last_signal.is_fault && signal_mask_close(&mask)) {
        thread->signal = own->last_signal;
        thread->signal.mask = mask;
        thread->has_signal = own->has_told_fault = true;
        own->standing = SIGNAL_IS_PASSED;
        return;
    }
    own->passed_signal = number;
    signals_queue(is_known ? &own->last_signal.info : &(siginfo_t){.si_signo = number});
}

/* Without a debugger the program gets its signal, unless that is the Ctrl-C that stopped it. */
static void act_on_answer(struct engine_thread *thread)
{
    struct debug_thread *own = thread->debug;
    const siginfo_t *info = &thread->signal.info;
    int given = (int)own->given_signal;
    own->given_signal = 0;
    if (own->standing == SIGNAL_IS_TOLD) {
        bool is_typed = info->si_signo == SIGINT && info->si_code == SI_KERNEL;
        bool has_moved = !thread_is_at(thread, own->told_at);
        if (given == info->si_signo ||
            (!debugging.is_attached && !is_typed && !(has_moved && thread->signal.is_fault))) {
            own->standing = SIGNAL_IS_PASSED;
            return;
        }
        discard_signal(thread);
    }
    if (given)
        raise_signal(thread, given);
}

/* False if there is no reason. */
static bool find_reason(const struct engine_thread *thread, struct debug_stop *out)
{
    const struct debug_thread *own = thread->debug;
    *out = (struct debug_stop){.error = own->error};
    if (debugging.first_cause) {
        out->cause = debugging.first_cause;
    } else if (thread->has_signal && wants_signal(thread)) {
        out->cause = DEBUG_SIGNAL;
        out->info = thread->signal.info;
    } else if (own->error) {
        out->cause = DEBUG_ERROR;
    } else if (!debugging.is_attached) {
        return false;
    } else if (own->hit.has_happened && watches_want(&own->hit)) {
        *out = (struct debug_stop){DEBUG_WATCH, .access = own->hit.access,
                                   .address = own->hit.address};
    } else if (own->has_stepped && own->action == THREAD_STEPS) {
        out->cause = DEBUG_STEP;
    } else if (!thread->has_signal && !thread_is_at(thread, own->kept.place) &&
               steering_has_trap(thread->rip)) {
        out->cause = DEBUG_BREAKPOINT;
    } else if (debugging.desk->wants_stop) {
        out->cause = DEBUG_INTERRUPT;
    }
    return out->cause && (debugging.is_attached || session_is_possible());
}

static void stop_for(struct engine_thread *thread, struct debug_stop stop)
{
    struct debug_thread *own = thread->debug;
    struct thread_place place = thread_place_of(thread);
    if (!session_stop(thread, stop)) {
        RAW_SYSCALL(sched_yield, 0);
        return;
    }
    debugging.first_cause = DEBUG_NO_CAUSE;
    own->error = 0;
    if (stop.cause == DEBUG_WATCH)
        own->hit = (struct watch_hit){0};
    if (stop.cause == DEBUG_SIGNAL) {
        own->standing = SIGNAL_IS_TOLD;
        own->told_at = place;
    }
}

static enum arrival deliver(struct engine_thread *thread, enum arrival arrival)
{
    struct debug_thread *own = thread->debug;
    uint64_t rip = thread->rip;
    if (own->passed_signal == (uint32_t)thread->signal.info.si_signo)
        own->passed_signal = 0;
    own->standing = SIGNAL_IS_NEW;
    arrival = signal_frame_deliver(thread, arrival);
    own->has_told_fault = false;
    if (thread->rip != rip && own->action == THREAD_STEPS)
        own->has_stepped = true;
    return arrival;
}

/* False if the thread has to think again, since it may have rested on its way in. */
static bool enter_cache(struct engine_thread *thread, enum arrival arrival)
{
    struct debug_thread *own = thread->debug;
    bool is_repeating = thread_is_at(thread, own->repeated);
    bool runs_alone =
        is_repeating || own->action == THREAD_STEPS ||
        (own->hit.address && !own->hit.has_happened) ||
        ((thread->is_guest || !debugging.is_attached) && steering_has_trap(thread->rip));
    cache_enter(thread);
    if (own->action == THREAD_IS_HELD || thread->has_signal ||
        (runs_alone && !dispatch_aim_alone(thread, arrival))) {
        cache_leave(thread);
        return false;
    }
    if (!runs_alone)
        dispatch_aim(thread, arrival);
    own->runs_alone = runs_alone;
    own->is_repeating = is_repeating;
    own->alone = thread_place_of(thread);
    own->hit = (struct watch_hit){0};
    own->error = 0;
    own->has_stepped = false;
    return true;
}

/* Returns whether the thread has waited or changed, so that all must be looked at again. */
static bool attend(struct engine_thread *thread)
{
    struct debug_thread *own = thread->debug;
    struct debug_stop stop;
    if (steering_holds_call(thread)) {
        signal_frame_discard(thread);
        return true;
    }
    if (session_is_on() && own->action == THREAD_IS_HELD) {
        session_park(thread);
        return true;
    }
    if (own->standing == SIGNAL_IS_TOLD || own->given_signal) {
        act_on_answer(thread);
        return true;
    }
    if (!debugging.is_attached && registers_undo_call(thread))
        return true;
    if (thread->has_signal)
        look_at_signal(thread);
    if (!find_reason(thread, &stop))
        return false;
    stop_for(thread, stop);
    return true;
}

void steer_thread(struct engine_thread *thread, unsigned arrival)
{
    struct debug_thread *own = thread->debug;
    note_progress(thread);
    for (uint64_t rip = thread->rip;; rip = thread->rip) {
        /* A signal may come at any moment, and only one that was looked at is delivered. */
        bool had_signal = thread->has_signal;
        if (!thread->is_guest && attend(thread))
            arrival = thread->rip == rip ? arrival : ARRIVAL_PLAIN;
        else if (had_signal != thread->has_signal)
            continue;
        else if (thread_is_at(thread, own->kept.place))
            give_result(thread, had_signal);
        else if (had_signal)
            arrival = deliver(thread, arrival);
        else if (enter_cache(thread, arrival))
            return;
    }
}
