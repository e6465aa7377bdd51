#include "tracker/filters.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/seccomp.h"
#include "ledger/writer/footprint.h"
#include "tracker/ending.h"
#include "tracker/exports.h"
#include "tracker/signals.h"
#include "tracker/threads.h"

static THREAD_LOCAL bool is_strict;

static bool is_readable(const void *start, size_t bytes)
{
    uint64_t end = (uintptr_t)start + bytes;
    for (uint64_t page = align_down((uintptr_t)start, PAGE_BYTES); page < end; page += PAGE_BYTES)
        if (!raw_is_readable(page))
            return false;
    return end > (uintptr_t)start;
}

/* What cannot be read, or has a wrong length, goes to the kernel to be refused. The call has no
 * signature, since the earlier filters have a say in it. */
static long install(long number, const long arguments[6])
{
    const struct sock_fprog *given = (const void *)arguments[SECCOMP_PROGRAM_ARGUMENT];
    if (!is_readable(given, sizeof *given) || given->len > BPF_MAXINSNS ||
        !is_readable(given->filter, given->len * sizeof *given->filter))
        return raw_syscall6(number, arguments);
    struct sock_fprog extended = {.len = ARRAY_COUNT(seccomp_prefix) + given->len};
    size_t bytes = extended.len * sizeof *extended.filter;
    if (extended.len > BPF_MAXINSNS) {
        process_warn(SECCOMP_TOO_LONG);
        return raw_syscall6(number, arguments);
    }
    long room = footprint_map(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room < 0)
        return room;
    extended.filter = (struct sock_filter *)room;
    memcpy(mempcpy(extended.filter, seccomp_prefix, sizeof seccomp_prefix), given->filter,
           bytes - sizeof seccomp_prefix);
    long changed[6];
    memcpy(changed, arguments, sizeof changed);
    changed[SECCOMP_PROGRAM_ARGUMENT] = (long)&extended;
    long result = raw_syscall6(number, changed);
    footprint_unmap(range_at(room, bytes), true);
    return result;
}

/* No action of a filter sends SIGKILL, so this one traps. */
static long enter_strict_mode(void)
{
    struct sock_filter code[] = {
        SECCOMP_LOAD(arch),
        SECCOMP_IF_EQUAL(AUDIT_ARCH_X86_64, 0, 5),
        SECCOMP_LOAD(nr),
        SECCOMP_IF_EQUAL(SYS_read, 4, 0),
        SECCOMP_IF_EQUAL(SYS_write, 3, 0),
        SECCOMP_IF_EQUAL(SYS_exit, 2, 0),
        SECCOMP_IF_EQUAL(SYS_rt_sigreturn, 1, 0),
        SECCOMP_RETURN(SECCOMP_RET_TRAP),
        SECCOMP_RETURN(SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog program = {ARRAY_COUNT(code), code};
    signals_insist_on(SIGSYS);
    RAW_SYSCALL(prctl, PR_SET_NO_NEW_PRIVS, 1);
    long result = install(SYS_seccomp, (const long[6]){SECCOMP_SET_MODE_FILTER, 0, (long)&program});
    is_strict = result == 0;
    return result;
}

void filters_enforce_strict(const siginfo_t *info, const ucontext_t *context)
{
    if (!is_strict || info->si_code != SECCOMP_SIGNAL_CODE)
        return;
    if (!threads_is_only_one())
        RAW_SYSCALL(exit, 0);
    ending_by_signal(&(siginfo_t){.si_signo = SIGKILL, .si_code = SI_KERNEL}, context);
    RAW_SYSCALL(kill, RAW_SYSCALL(getpid, 0), SIGKILL);
    RAW_SYSCALL(exit_group, 128 + SIGKILL); /* the first process of a PID namespace survives that */
}

long filters_call(long number, const long arguments[6])
{
    int mode = seccomp_mode_wanted(number, arguments);
    long result = mode == SECCOMP_MODE_FILTER ? install(number, arguments)
                  : mode == SECCOMP_MODE_STRICT && seccomp_is_disabled()
                      ? enter_strict_mode()
                      : raw_syscall6(number, arguments);
    return tracker_libc_result(result);
}

EXPORTED int filters_prctl(long option, long second, long third, long fourth,
                           long fifth) __asm__("prctl");
int filters_prctl(long option, long second, long third, long fourth, long fifth)
{
    if ((int)option != PR_SET_SECCOMP)
        return NEXT(prctl)((int)option, second, third, fourth, fifth);
    return (int)filters_call(SYS_prctl, (const long[6]){option, second, third, fourth, fifth});
}
