#include "engine/linux/filters.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "engine/engine.h"
#include "engine/linux/bpf.h"
#include "engine/linux/clone.h"
#include "engine/linux/signal_mask.h"
#include "engine/message.h"
#include "engine/x86/switch.h"
#include "ledger/writer/private_memory.h"

enum {
    GUARD_COUNT = 6,
    ADDED_COUNT = GUARD_COUNT + ARRAY_COUNT(seccomp_prefix),
    ERRNO_MAX = 4095,
    LETTERS_PER_STEP = 2 * sizeof(struct sock_filter),
};

/** Only its guard changes once a thread has it. */
struct call_filter {
    const struct call_filter *older;
    size_t count;
    bool has_listener;
    char *text; /* a letter for `has_listener`, and two for each byte of the code */
    /* The kernel gets these three as one program. The guard allows some more of the calls. */
    struct sock_filter guard[GUARD_COUNT], prefix[ARRAY_COUNT(seccomp_prefix)], code[];
};

static const struct call_filter strict_mode;

static size_t bytes_for(size_t count)
{
    return sizeof(struct call_filter) + count * (sizeof(struct sock_filter) + LETTERS_PER_STEP) + 2;
}

static struct call_filter *create(const struct call_filter *older, size_t count)
{
    struct call_filter *filter = engine_allocate(bytes_for(count));
    filter->older = older;
    filter->count = count;
    filter->text = (char *)(filter->code + count);
    memcpy(filter->prefix, seccomp_prefix, sizeof seccomp_prefix);
    return filter;
}

static void spell(struct call_filter *filter)
{
    const uint8_t *bytes = (const uint8_t *)filter->code;
    filter->text[0] = filter->has_listener ? 'y' : 'n';
    for (size_t i = 0; i < filter->count * sizeof *filter->code; i++) {
        filter->text[2 * i + 1] = (char)('a' + bytes[i] / 16);
        filter->text[2 * i + 2] = (char)('a' + bytes[i] % 16);
    }
}

void filters_inherit(struct engine_thread *thread, const char *text)
{
    struct call_filter *filter = create(thread->filters, strlen(text) / LETTERS_PER_STEP);
    uint8_t *bytes = (uint8_t *)filter->code;
    filter->has_listener = *text++ == 'y';
    for (size_t i = 0; i < filter->count * sizeof *filter->code; i++)
        bytes[i] = (text[2 * i] - 'a') * 16 + (text[2 * i + 1] - 'a');
    spell(filter);
    thread->filters = filter;
}

size_t filters_list(const struct call_filter *newest, const char **out)
{
    size_t count = 0;
    for (const struct call_filter *filter = newest; filter; filter = filter->older)
        count++;
    for (size_t i = count; out && i-- > 0; newest = newest->older)
        out[i] = newest->text;
    return count;
}

/* Needs the engine's lock for as long as the result is in use. */
static struct sock_fprog with_guard(const struct call_filter *filter,
                                    const struct sock_filter guard[GUARD_COUNT])
{
    struct call_filter *own = (struct call_filter *)filter;
    if (filter->count + ADDED_COUNT > BPF_MAXINSNS)
        return (struct sock_fprog){filter->count, own->code};
    memcpy(own->guard, guard, sizeof own->guard);
    return (struct sock_fprog){filter->count + ADDED_COUNT, own->guard};
}

/* Only an address's place in its page outlasts an exec. A call by `int 0x80` goes straight from
 * the cache to the kernel. */
static struct sock_fprog stand_in_for(const struct call_filter *filter)
{
    const struct sock_filter guard[GUARD_COUNT] = {
        SECCOMP_LOAD(arch),
        SECCOMP_IF_EQUAL(AUDIT_ARCH_X86_64, 0, 4),
        SECCOMP_LOAD(instruction_pointer),
        BPF_STMT(BPF_ALU | BPF_AND, PAGE_BYTES - 1),
        SECCOMP_IF_EQUAL((uintptr_t)switch_judged_call_made % PAGE_BYTES, 1, 0),
        SECCOMP_RETURN(SECCOMP_RET_ALLOW),
    };
    return with_guard(filter, guard);
}

/* The exec may fail, so the engine's calls that have no signature must be spared too. */
static void hand_over(const struct call_filter *filter, const struct call_filter *handed_over)
{
    if (filter == handed_over || !filter)
        return;
    hand_over(filter->older, handed_over);
    uint64_t start = (uintptr_t)switch_system_call;
    const struct sock_filter guard[GUARD_COUNT] = {
        SECCOMP_LOAD_UPPER(instruction_pointer),
        SECCOMP_IF_EQUAL(start >> 32, 0, 4),
        SECCOMP_LOAD(instruction_pointer),
        BPF_STMT(BPF_ALU | BPF_SUB, (uint32_t)start),
        BPF_JUMP(BPF_JMP | BPF_JGT, (uintptr_t)switch_guarded - start, 1, 0),
        SECCOMP_RETURN(SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = with_guard(filter, guard);
    long result = RAW_SYSCALL(seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&program);
    /* The program has given up the capability with which it installed the filter. */
    if (result == -EACCES && RAW_SYSCALL(prctl, PR_SET_NO_NEW_PRIVS, 1) == 0)
        result = RAW_SYSCALL(seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&program);
    if (result < 0)
        message_fatal("the next program cannot be given the seccomp filter");
}

void filters_hand_over(struct engine_thread *thread)
{
    engine_lock();
    hand_over(thread->filters, thread->filters_in_kernel);
    thread->filters_in_kernel = thread->filters;
    engine_unlock();
}

static void share_with_all(const struct engine_thread *thread)
{
    for (struct engine_thread *other = threads; other && !thread->is_guest; other = other->older) {
        if (!other->is_free && !other->is_guest) {
            other->filters = thread->filters;
            other->filters_in_kernel = thread->filters_in_kernel;
        }
    }
}

/* What cannot be read, or has a wrong length, goes to the kernel to be refused. */
static long install(struct engine_thread *thread, struct system_call *call)
{
    long *argument = &call->arguments[SECCOMP_PROGRAM_ARGUMENT];
    struct sock_fprog program;
    if (!program_read(&program, *argument, sizeof program) || !program.len ||
        program.len > BPF_MAXINSNS)
        return switch_system_call(call->number, call->arguments);
    struct call_filter *filter = create(thread->filters, program.len);
    if (program_read(filter->code, (uintptr_t)program.filter, program.len * sizeof *filter->code))
        program = stand_in_for(filter);
    *argument = (long)&program;
    long result = switch_system_call(call->number, call->arguments);
    uint32_t flags = call->number == SYS_seccomp ? call->arguments[1] : 0;
    if (result < 0 || (result > 0 && !(flags & SECCOMP_FILTER_FLAG_NEW_LISTENER))) {
        private_discard(filter, bytes_for(filter->count));
        return result;
    }
    if (program.filter == filter->code)
        message_warn(MESSAGE(SECCOMP_TOO_LONG));
    filter->has_listener = flags & SECCOMP_FILTER_FLAG_NEW_LISTENER;
    spell(filter);
    thread->filters = filter;
    if (flags & SECCOMP_FILTER_FLAG_TSYNC)
        share_with_all(thread);
    return result;
}

/* The kernel knows nothing of strict mode, so it cannot refuse to synchronise such a thread. */
static long strict_thread_in_the_way(const struct system_call *call)
{
    if (call->number != SYS_seccomp || !(call->arguments[1] & SECCOMP_FILTER_FLAG_TSYNC))
        return 0;
    THREADS_EACH (other)
        if (!other->is_free && !other->is_guest && other->filters == &strict_mode)
            return call->arguments[1] & SECCOMP_FILTER_FLAG_TSYNC_ESRCH ? -ESRCH : (long)other->tid;
    return 0;
}

long filters_call(struct engine_thread *thread, struct system_call call)
{
    int mode = seccomp_mode_wanted(call.number, call.arguments);
    if (mode == SECCOMP_MODE_STRICT && seccomp_is_disabled()) {
        thread->filters = &strict_mode;
        return 0;
    }
    if (mode != SECCOMP_MODE_FILTER)
        return signal_mask_system_call(&call);
    engine_lock();
    long result = strict_thread_in_the_way(&call) ?: install(thread, &call);
    engine_unlock();
    return result;
}

/* Without /proc, there may be one. */
static bool may_have_tracer(void)
{
    char status[1024] = "";
    long fd = RAW_SYSCALL(open, (long)"/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
    RAW_SYSCALL(read, fd, (long)status, sizeof status - 1);
    RAW_SYSCALL(close, fd);
    return !text_contains(status, "\nTracerPid:\t0\n");
}

/* The kernel would fail a call that there is nobody to ask about, if it came to see it. */
static uint32_t unless_unheard(uint32_t verdict, const struct call_filter *filter)
{
    uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;
    bool is_unheard = (action == SECCOMP_RET_USER_NOTIF && !filter->has_listener) ||
                      (action == SECCOMP_RET_TRACE && !may_have_tracer());
    return is_unheard ? SECCOMP_RET_ERRNO | ENOSYS : verdict;
}

/* The harshest action wins, and among equals that of the newest filter. */
static uint32_t judge(const struct engine_thread *thread, const struct system_call *call)
{
    const struct call_filter *filter = thread->filters;
    if (filter == &strict_mode)
        return call->number == SYS_read || call->number == SYS_write || call->number == SYS_exit ||
                       call->number == SYS_rt_sigreturn
                   ? SECCOMP_RET_ALLOW
                   : SECCOMP_RET_KILL_THREAD;
    struct seccomp_data data = {(int)call->number, AUDIT_ARCH_X86_64, thread->rip, {0}};
    memcpy(data.args, call->arguments, sizeof data.args);
    uint32_t harshest = SECCOMP_RET_ALLOW;
    const struct call_filter *winner = filter;
    for (; filter; filter = filter->older) {
        uint32_t verdict = bpf_run(filter->code, &data);
        if ((int32_t)(verdict & SECCOMP_RET_ACTION_FULL) <
            (int32_t)(harshest & SECCOMP_RET_ACTION_FULL)) {
            harshest = verdict;
            winner = filter;
        }
    }
    return unless_unheard(harshest, winner);
}

/* The signal is held as a fault, which kills the process if it is blocked. */
static void punish(struct engine_thread *thread, struct system_call *call, uint32_t verdict)
{
    uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;
    int number = thread->filters == &strict_mode ? SIGKILL : SIGSYS;
    uint64_t mask;
    if (!signal_mask_close(&mask))
        return;
    if (action == SECCOMP_RET_KILL_THREAD)
        clone_exit_unless_last(thread, 0);
    thread->signal = (struct held_signal){
        .info = {.si_signo = number,
                 .si_code = SECCOMP_SIGNAL_CODE,
                 .si_errno = (int)(verdict & SECCOMP_RET_DATA)},
        .mask = action == SECCOMP_RET_TRAP ? mask : mask | SIGNAL_BIT(number),
        .is_fault = true,
    };
    thread->signal.info.si_call_addr = (void *)thread->rip;
    thread->signal.info.si_syscall = (int)call->number;
    thread->signal.info.si_arch = AUDIT_ARCH_X86_64;
    thread->has_signal = true;
    call->result = (long)thread->registers[RAX];
}

bool filters_admit(struct engine_thread *thread, struct system_call *call)
{
    uint32_t verdict = judge(thread, call);
    switch (verdict & SECCOMP_RET_ACTION_FULL) {
    case SECCOMP_RET_ALLOW:
    case SECCOMP_RET_LOG:
        return true;
    case SECCOMP_RET_USER_NOTIF:
    case SECCOMP_RET_TRACE:
        thread->asks_kernel = true;
        return true;
    case SECCOMP_RET_ERRNO:
        call->result = -(long)min_u64(verdict & SECCOMP_RET_DATA, ERRNO_MAX);
        return false;
    default:
        punish(thread, call, verdict);
        return false;
    }
}

void filters_note_unasked(void)
{
    static _Atomic bool has_warned;
    if (!atomic_exchange(&has_warned, true))
        message_warn(MESSAGE(
            "The program's seccomp filter passes a call to a supervisor or a tracer, but the "
            "engine serves that call itself and has not asked."));
}
