#include "tracker/signals.h"

#include "base/syscall.h"
#include "tracker/actions.h"
#include "tracker/ending.h"
#include "tracker/exports.h"
#include "tracker/filters.h"
#include "tracker/threads.h"

/* What the program believes, for each signal whose handler in the kernel is ours. */
static struct sigaction believed[NSIG];

/* Of the signal that this thread has put off, and will send itself again. */
static THREAD_LOCAL struct signal_origin {
    int signal, code;
    pid_t sender;
} held;

static bool kills_by_default(int signal)
{
    return signal > 0 && signal < NSIG && (signal <= SIGSYS || signal >= SIGRTMIN) &&
           signals_default_is_fatal(signal) && !(SIGNAL_BIT(signal) & UNCATCHABLE_SIGNALS);
}

static void on_signal(int signal, siginfo_t *info, void *context);

static void step_in(int signal, const struct sigaction *wanted)
{
    struct sigaction ours = *wanted;
    if (wanted->sa_handler == SIG_DFL || wanted->sa_handler == SIG_IGN) {
        ours.sa_flags = SA_ONSTACK | SA_RESTART | ACTION_RESTORER;
        ours.sa_restorer = actions_own_restorer;
        sigfillset(&ours.sa_mask);
    }
    believed[signal] = *wanted;
    ours.sa_sigaction = on_signal;
    ours.sa_flags = (int)((ours.sa_flags | SA_SIGINFO) & ~SA_RESETHAND);
    actions_set(signal, &ours);
}

/* Steps in where the signal could kill the process without another call to sigaction: it is at its
 * default, or returns there after one delivery, or is SIGABRT, which abort resets by itself. */
static void stand_in(int signal, const struct sigaction *wanted)
{
    if (wanted->sa_handler == SIG_IGN || wanted->sa_sigaction == on_signal)
        return;
    if (wanted->sa_handler == SIG_DFL || signal == SIGABRT || wanted->sa_flags & SA_RESETHAND)
        step_in(signal, wanted);
}

static void adopt(int signal)
{
    struct sigaction present;
    if (kills_by_default(signal) && actions_get(signal, &present))
        stand_in(signal, &present);
}

void signals_insist_on(int signal)
{
    struct sigaction present;
    if (actions_get(signal, &present) && present.sa_sigaction != on_signal)
        step_in(signal, &present);
    tracker_restore_signals(tracker_block_signals() & ~SIGNAL_BIT(signal));
}

void signals_start(void)
{
    for (int signal = 1; signal < NSIG; signal++)
        adopt(signal);
}

bool signals_restore_default(int signal)
{
    struct sigaction present;
    return actions_get(signal, &present) && present.sa_sigaction == on_signal &&
           believed[signal].sa_handler == SIG_DFL && actions_set(signal, &believed[signal]);
}

/* Whether the signal could as well have come a moment later. */
static bool can_wait(int signal, const siginfo_t *info)
{
    bool is_fault =
        info->si_code > 0 && (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
                              signal == SIGFPE || signal == SIGTRAP || signal == SIGSYS);
    return !is_fault && info->si_code != SI_TKILL;
}

static void die(int signal, siginfo_t *info, ucontext_t *context)
{
    /* In the middle of a realloc the block is in no table, and all that it holds would seem lost.
     * A second signal does not wait. */
    if (thread_self && thread_self->busy && !thread_held_signal && can_wait(signal, info)) {
        held = (struct signal_origin){signal, info->si_code, info->si_pid};
        thread_held_signal = signal;
        return;
    }
    if (held.signal == signal && info->si_code == SI_TKILL) {
        info->si_code = held.code;
        info->si_pid = held.sender;
    }
    ending_by_signal(info, context);

    /* It is delivered again as this returns, so a core file has the program's own registers. */
    const struct sigaction deadly = {.sa_handler = SIG_DFL};
    actions_set(signal, &deadly);
    sigdelset(&context->uc_sigmask, signal);
    RAW_SYSCALL(rt_tgsigqueueinfo, RAW_SYSCALL(getpid, 0), RAW_SYSCALL(gettid, 0), signal,
                (long)info);
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
    if (signal == SIGSYS)
        filters_enforce_strict(info, context);
    struct sigaction wanted = believed[signal];
    if (wanted.sa_handler == SIG_IGN)
        return;
    if (wanted.sa_handler == SIG_DFL) {
        die(signal, info, context);
        return;
    }
    if (wanted.sa_flags & SA_RESETHAND) {
        struct sigaction reset = wanted;
        reset.sa_handler = SIG_DFL;
        stand_in(signal, &reset);
    }
    /* The kernel passes all three arguments to any handler. */
    wanted.sa_sigaction(signal, info, context);
    if (signal == SIGABRT && ending_is_abort(context))
        ending_by_signal(info, context);
}

EXPORTED int sigaction(int sig, const struct sigaction *restrict act,
                       struct sigaction *restrict oact)
{
    int result = NEXT(sigaction)(sig, act, oact);
    if (result == 0 && oact && oact->sa_sigaction == on_signal)
        *oact = believed[sig];
    if (result == 0 && act && tracker_owns_ledger())
        adopt(sig);
    return result;
}

static sighandler_t set_handler(sighandler_t (*next)(int, sighandler_t), int signal,
                                sighandler_t handler)
{
    sighandler_t before = next(signal, handler);
    if (before == SIG_ERR)
        return before;
    if ((uintptr_t)before == (uintptr_t)on_signal)
        before = believed[signal].sa_handler;
    if (tracker_owns_ledger())
        adopt(signal);
    return before;
}

EXPORTED sighandler_t signal(int sig, sighandler_t handler)
{
    return set_handler(NEXT(signal), sig, handler);
}

EXPORTED sighandler_t sysv_signal(int sig, sighandler_t handler)
{
    return set_handler(NEXT(sysv_signal), sig, handler);
}

EXPORTED sighandler_t sigset(int sig, sighandler_t disp)
{
    return set_handler(NEXT(sigset), sig, disp);
}

/* Strict ISO C programs call the first of these for signal. */
EXPORTED sighandler_t __sysv_signal(int sig, sighandler_t handler)
    __attribute__((alias("sysv_signal")));
EXPORTED sighandler_t ssignal(int sig, sighandler_t handler) __attribute__((alias("signal")));

EXPORTED int sigaltstack(const stack_t *restrict ss, stack_t *restrict oss)
{
    int result = NEXT(sigaltstack)(ss, oss);
    if (result == 0 && oss && threads_is_own_signal_stack(oss->ss_sp))
        *oss = (stack_t){.ss_flags = SS_DISABLE};
    return result;
}
