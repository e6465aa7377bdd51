#include "engine/linux/signal_mask.h"

#include <errno.h>

#include "base/syscall.h"
#include "engine/linux/signals.h"
#include "engine/services/stops.h"
#include "engine/x86/switch.h"

enum {
    /* An si_code that nothing else uses. Only a negative one may be sent to another thread. */
    CODE_SUMMONS = -0x4d05,
};

static struct {
    _Atomic uint64_t taken, ready; /* a place is taken while it is written, ready or read */
    siginfo_t signals[SIGSEGV + 1];
} shared;

static _Atomic uint64_t read_by_descriptor;

static void change_kernel_mask(int how, uint64_t mask)
{
    switch_own_call(SYS_rt_sigprocmask, (const long[6]){how, (long)&mask, 0, sizeof mask});
}

/* The kernel does not say whom a signal was for, so this goes by the call that sent it. */
static enum signal_queue queue_of(const siginfo_t *info)
{
    return info->si_code == SI_TKILL || info->si_code > 0 ? SIGNAL_QUEUE_THREAD
                                                          : SIGNAL_QUEUE_PROCESS;
}

/* A thread may forge a sender only if it names itself, and the signal still goes to its process. */
static void send_again(const siginfo_t *info)
{
    if (queue_of(info) == SIGNAL_QUEUE_THREAD)
        signals_queue(info);
    else
        switch_own_call(SYS_rt_sigqueueinfo,
                        (const long[6]){RAW_SYSCALL(gettid, 0), info->si_signo, (long)info});
}

/* As in the kernel, a signal that is pending already is not kept twice. */
static void share(const siginfo_t *info)
{
    uint64_t bit = SIGNAL_BIT(info->si_signo);
    if (atomic_fetch_or(&shared.taken, bit) & bit)
        return;
    shared.signals[info->si_signo] = *info;
    shared.ready |= bit;
}

static bool claim(int number, siginfo_t *info)
{
    uint64_t bit = SIGNAL_BIT(number);
    if (!(atomic_fetch_and(&shared.ready, ~bit) & bit))
        return false;
    *info = shared.signals[number];
    shared.taken &= ~bit;
    return true;
}

static uint64_t shared_with(const struct engine_thread *thread)
{
    return thread->is_guest ? 0 : shared.ready;
}

static uint64_t on_offer_to(const struct engine_thread *thread)
{
    return shared_with(thread) & (~thread->mask.blocked | thread->mask.awaited);
}

static bool summon(const struct engine_thread *thread, int number)
{
    const siginfo_t summons = {.si_signo = number, .si_code = CODE_SUMMONS};
    return switch_own_call(
               SYS_rt_tgsigqueueinfo,
               (const long[6]){RAW_SYSCALL(getpid, 0), thread->tid, number, (long)&summons}) == 0;
}

/* A thread that becomes able to take the signal after this search finds it in send_parked. */
static void summon_another(const struct engine_thread *thread, int number)
{
    THREADS_EACH (other)
        if (other != thread && !other->is_free && !other->is_leaving &&
            (on_offer_to(other) & SIGNAL_BIT(number)) && summon(other, number))
            return;
}

static void send_shared(uint64_t signals, void (*send)(const siginfo_t *))
{
    siginfo_t info;
    for (; signals; signals &= signals - 1)
        if (claim(__builtin_ctzll(signals) + 1, &info))
            send(&info);
}

static void send_parked(struct engine_thread *thread)
{
    for (enum signal_queue queue = 0; queue < SIGNAL_QUEUE_COUNT; queue++) {
        for (uint64_t left = thread->mask.parked[queue]; left; left &= left - 1) {
            int number = __builtin_ctzll(left) + 1;
            siginfo_t info = thread->parked_signals[queue][number];
            thread->mask.parked[queue] &= ~SIGNAL_BIT(number);
            send_again(&info);
        }
    }
    for (uint64_t left = on_offer_to(thread); left; left &= left - 1)
        summon(thread, __builtin_ctzll(left) + 1);
}

void signal_mask_discard(struct engine_thread *thread, uint64_t signals)
{
    for (enum signal_queue queue = 0; queue < SIGNAL_QUEUE_COUNT; queue++)
        thread->mask.parked[queue] &= ~signals;
    if (!thread->is_guest)
        shared.taken &= ~(atomic_fetch_and(&shared.ready, ~signals) & signals);
}

bool signal_mask_close(uint64_t *mask)
{
    struct engine_thread *thread = thread_current();
    const uint64_t others = ~FAULT_SIGNALS | thread->mask.left_pending;
    thread->mask.is_closed = true;
    if (switch_system_call(SYS_rt_sigprocmask,
                           (const long[6]){SIG_SETMASK, (long)&others, (long)mask, sizeof *mask}))
        return false;
    *mask = signal_mask_of_program(thread, *mask);
    return true;
}

void signal_mask_set(uint64_t mask)
{
    struct engine_thread *thread = thread_current();
    thread->mask.blocked = mask & FAULT_SIGNALS;
    thread->mask.left_pending &= mask;
    change_kernel_mask(SIG_SETMASK, (mask & ~FAULT_SIGNALS) | thread->mask.left_pending);
    thread->mask.is_closed = false;
    send_parked(thread);
}

void signal_mask_block_all(void)
{
    change_kernel_mask(SIG_SETMASK, UINT64_MAX);
}

static bool has_other_threads(const struct engine_thread *thread)
{
    THREADS_EACH (other)
        if (other != thread && !other->is_free && !other->is_guest)
            return true;
    return false;
}

bool signal_mask_put_off(struct engine_thread *thread, siginfo_t *info, uint64_t *kernel_mask)
{
    struct fault_mask *mask = &thread->mask;
    uint64_t bit = SIGNAL_BIT(info->si_signo);
    if ((bit & FAULT_SIGNALS) && info->si_code == CODE_SUMMONS && !claim(info->si_signo, info))
        return true;
    bool is_blocked = (mask->blocked & bit) && !mask->is_in_kernel;
    if (!(bit & FAULT_SIGNALS) || !(is_blocked || mask->is_closed || thread->has_signal))
        return false;
    enum signal_queue queue = queue_of(info);
    bool is_for_others = is_blocked && queue == SIGNAL_QUEUE_PROCESS && !thread->is_guest &&
                         has_other_threads(thread);
    if (is_for_others && !(read_by_descriptor & bit)) {
        share(info);
        summon_another(thread, info->si_signo);
    } else if (is_for_others) {
        /* Only the kernel knows whether another thread waits on the descriptor. */
        mask->left_pending |= bit;
        *kernel_mask |= bit;
        send_again(info);
    } else if (!(mask->parked[queue] & bit)) {
        thread->parked_signals[queue][info->si_signo] = *info;
        mask->parked[queue] |= bit;
    }
    return true;
}

static void take_faults_back(struct engine_thread *thread)
{
    uint64_t pending = 0;
    thread->mask.awaited = 0;
    thread->mask.is_in_kernel = false;
    if (thread->mask.left_pending)
        RAW_SYSCALL(rt_sigpending, (long)&pending, sizeof pending);
    thread->mask.left_pending &= pending;
    change_kernel_mask(SIG_UNBLOCK, FAULT_SIGNALS & ~thread->mask.left_pending);
}

static long call_kernel(struct engine_thread *thread, const struct system_call *call)
{
    bool is_judged = thread->asks_kernel;
    thread->asks_kernel = false;
    stops_begin_rest(thread, true);
    long result = unlikely(is_judged) ? switch_judged_call(call->number, call->arguments)
                                      : switch_system_call(call->number, call->arguments);
    stops_end_rest(thread);
    return result;
}

/* A signal that the program ignores is blocked too, so that it does not interrupt the call. */
long signal_mask_system_call(const struct system_call *call)
{
    struct engine_thread *thread = thread_current();
    uint64_t ignored = signals_ignored_faults(thread);
    if (likely(!thread->mask.blocked && !ignored))
        return call_kernel(thread, call);
    bool is_exec = call->number == SYS_execve || call->number == SYS_execveat;
    if (is_exec)
        signals_ignore_in_kernel(thread, ignored, true);
    change_kernel_mask(SIG_BLOCK, thread->mask.blocked | (is_exec ? 0 : ignored));
    thread->mask.is_in_kernel = true;
    send_parked(thread);
    if (is_exec)
        send_shared(shared_with(thread), signals_queue);
    long result = call_kernel(thread, call);
    take_faults_back(thread);
    if (is_exec)
        signals_ignore_in_kernel(thread, ignored, false);
    return result;
}

long signal_mask_wait(const struct system_call *call, uint64_t mask)
{
    struct engine_thread *thread = thread_current();
    thread->mask.awaited = thread->mask.blocked & ~mask;
    return signal_mask_system_call(call);
}

long signal_mask_rt_sigpending(const struct system_call *call)
{
    struct engine_thread *thread = thread_current();
    long result = signal_mask_system_call(call);
    uint64_t pending = 0, more = shared_with(thread) & thread->mask.blocked;
    size_t bytes = min_u64(call->arguments[1], sizeof pending);
    if (result == 0 && more && program_read(&pending, call->arguments[0], bytes)) {
        pending |= more;
        program_write_untold(call->arguments[0], &pending, bytes);
    }
    return result;
}

long signal_mask_rt_sigtimedwait(struct system_call call)
{
    uint64_t wanted, address = call.arguments[1];
    if (!program_read(&wanted, call.arguments[0], sizeof wanted) || !(wanted & FAULT_SIGNALS))
        return signal_mask_system_call(&call);
    siginfo_t info;
    call.arguments[1] = (long)&info;
    long result = signal_mask_wait(&call, ~wanted);
    if (result <= 0)
        return result;
    if (info.si_code == CODE_SUMMONS && !claim(info.si_signo, &info))
        return SYSTEM_CALL_RESTART;
    return !address || program_write_untold(address, &info, sizeof info) ? result : -EFAULT;
}

/* The kernel would give the signal to another thread, and the caller might look for it before that
 * one had shared it. */
long signal_mask_kill(const struct system_call *call)
{
    struct engine_thread *thread = thread_current();
    int pid = (int)call->arguments[0], number = (int)call->arguments[1];
    uint64_t bit = number > 0 && number <= SIGNAL_MAX ? SIGNAL_BIT(number) : 0;
    if (!(bit & thread->mask.blocked & ~read_by_descriptor) || thread->is_guest ||
        thread->asks_kernel || pid != RAW_SYSCALL(getpid, 0) || !has_other_threads(thread))
        return signal_mask_system_call(call);
    siginfo_t info = {.si_signo = number, .si_code = SI_USER};
    info.si_pid = pid;
    info.si_uid = RAW_SYSCALL(getuid, 0);
    share(&info);
    summon_another(thread, number);
    return 0;
}

long signal_mask_signalfd(const struct system_call *call)
{
    long result = signal_mask_system_call(call);
    uint64_t wanted;
    if (result >= 0 && program_read(&wanted, call->arguments[1], sizeof wanted)) {
        read_by_descriptor |= wanted;
        send_shared(shared_with(thread_current()) & wanted, send_again);
    }
    return result;
}

long signal_mask_rt_sigprocmask(const long arguments[6])
{
    int how = (int)arguments[0];
    uint64_t old, given = 0;
    if (arguments[3] != sizeof given)
        return -EINVAL;
    if (!arguments[1])
        how = SIG_BLOCK;
    else if (!program_read(&given, arguments[1], sizeof given))
        return -EFAULT;
    if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
        return -EINVAL;
    if (!signal_mask_close(&old))
        return SYSTEM_CALL_RESTART;
    signal_mask_set(how == SIG_BLOCK ? old | given : how == SIG_UNBLOCK ? old & ~given : given);
    return !arguments[2] || program_write(arguments[2], &old, sizeof old) ? 0 : -EFAULT;
}
