#include "target/restart.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

enum {
    /* The kernel's own code for: begin again, unless a signal handler runs first. */
    ERESTARTNOHAND = 514,
    /* Those from this one up to the last begin again too, if no handler runs. */
    ERESTARTSYS = 512,
    /* This one goes on, with the time that it has left, by the call restart_syscall. */
    ERESTART_RESTARTBLOCK = 516,
};

static bool may_restart(const struct user_regs_struct *call, uint64_t period_us)
{
    switch (call->orig_rax) {
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return !period_us || (int)call->r10 * INT64_C(2000) < (int64_t)period_us;
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
        return !period_us || !call->r10;
    case SYS_rt_sigtimedwait:
        return !period_us || !call->rdx;
    case SYS_io_getevents:
        return !period_us || !call->r8;
    case SYS_semop:
        return true;
    case SYS_io_uring_enter:
    case SYS_accept: /* from here on, only on a socket that has a time limit */
    case SYS_accept4:
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
        return !period_us;
    default:
        return false;
    }
}

void restart_interrupted_call(pid_t tid, const struct user_regs_struct *registers,
                              uint64_t period_us)
{
    if ((int64_t)registers->rax == -EINTR && may_restart(registers, period_us))
        ptrace(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, rax), -(long)ERESTARTNOHAND);
}

long restart_pending_call(const struct user_regs_struct *registers)
{
    int64_t error = -(int64_t)registers->rax, call = (int64_t)registers->orig_rax;
    if (call >= 0 && error == ERESTART_RESTARTBLOCK)
        return SYS_restart_syscall;
    return call >= 0 && error >= ERESTARTSYS && error <= ERESTARTNOHAND ? call : -1;
}

void restart_from_beginning(pid_t tid, const struct user_regs_struct *registers)
{
    if (restart_pending_call(registers) == SYS_restart_syscall)
        ptrace(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, rax), -(long)ERESTARTNOHAND);
}
