#include "engine/linux/system_calls.h"

#include <asm/prctl.h>
#include <errno.h>
#include <sys/syscall.h>

#include "engine/engine.h"
#include "engine/linux/clone.h"
#include "engine/linux/exec.h"
#include "engine/linux/filters.h"
#include "engine/linux/limits.h"
#include "engine/linux/mappings.h"
#include "engine/linux/own_link.h"
#include "engine/linux/signal_frame.h"
#include "engine/linux/signals.h"
#include "engine/services/writes.h"

enum {
    SYSCALL_INSTRUCTION_BYTES = 2,
    ARCH_SHADOW_STACK_ENABLE = 0x5001,
};

/* The handler's mask builds on the one that the call waited with. The kernel gives only the one to
 * go back to. */
static long wait_with_mask(struct engine_thread *thread, const struct system_call *call,
                           uint64_t address)
{
    uint64_t mask;
    if (address && call->number == SYS_pselect6 && !program_read(&address, address, sizeof address))
        address = 0;
    if (!address || !program_read(&mask, address, sizeof mask))
        return signal_mask_system_call(call);
    long result = signal_mask_wait(call, mask);
    if (result == -EINTR && thread->has_signal) {
        thread->has_waiting_mask = true;
        thread->waiting_mask = mask;
    }
    return result;
}

static long arch_prctl(struct engine_thread *thread, const struct system_call *call)
{
    switch (call->arguments[0]) {
    case ARCH_GET_GS:
        return program_write(call->arguments[1], &thread->gs_base, 8) ? 0 : -EFAULT;
    case ARCH_SET_GS:
        if ((uint64_t)call->arguments[1] >= USER_ADDRESSES_END)
            return -EPERM;
        thread->gs_base = call->arguments[1];
        return 0;
    case ARCH_SHADOW_STACK_ENABLE:
        return -EOPNOTSUPP;
    default:
        return signal_mask_system_call(call);
    }
}

static long perform(struct engine_thread *thread, const struct system_call *call)
{
    const long *arguments = call->arguments;
    switch (call->number) {
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_mremap:
    case SYS_madvise:
    case SYS_shmat:
    case SYS_brk:
    case SYS_mincore:
    case SYS_msync:
    case SYS_mlock:
    case SYS_mlock2:
    case SYS_munlock:
    case SYSTEM_CALL_MSEAL:
    case SYS_mlockall:
        return mappings_call(*call);
    case SYS_getrlimit:
    case SYS_setrlimit:
    case SYS_prlimit64:
        return limits_call(thread, call);
    case SYS_rt_sigaction:
        return signals_rt_sigaction(thread, arguments);
    case SYS_rt_sigprocmask:
        return signal_mask_rt_sigprocmask(arguments);
    case SYS_rt_sigpending:
        return signal_mask_rt_sigpending(call);
    case SYS_rt_sigtimedwait:
        return signal_mask_rt_sigtimedwait(*call);
    case SYS_kill:
        return signal_mask_kill(call);
    case SYS_signalfd:
    case SYS_signalfd4:
        return signal_mask_signalfd(call);
    case SYS_sigaltstack:
        return signal_frame_sigaltstack(thread, arguments);
    case SYS_rt_sigsuspend:
        return wait_with_mask(thread, call, arguments[0]);
    case SYS_ppoll:
        return wait_with_mask(thread, call, arguments[3]);
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return wait_with_mask(thread, call, arguments[4]);
    case SYS_pselect6:
        return wait_with_mask(thread, call, arguments[5]);
    case SYS_clone:
    case SYS_clone3:
    case SYS_fork:
    case SYS_vfork:
        return clone_call(thread, *call);
    case SYS_exit:
    case SYS_exit_group:
        return clone_exit(thread, call);
    case SYS_execve:
    case SYS_execveat:
        return exec_call(thread, call);
    case SYS_readlink:
    case SYS_readlinkat:
    case SYS_open:
    case SYS_openat:
    case SYS_stat:
    case SYS_newfstatat:
    case SYS_statx:
        return own_link_call(*call);
    case SYS_prctl:
    case SYS_seccomp:
        return filters_call(thread, *call);
    case SYS_arch_prctl:
        return arch_prctl(thread, call);
    case SYS_rseq: /* the kernel would look for the program's addresses, and see the cache's */
        return -ENOSYS;
    default:
        return signal_mask_system_call(call);
    }
}

enum arrival system_calls_run(struct engine_thread *thread)
{
    uint64_t *r = thread->registers, mask;
    struct system_call call = {
        (int)r[RAX], {r[RDI], r[RSI], r[RDX], r[R10], r[R8], r[R9]}, SYSTEM_CALL_RESTART};
    if (!thread->has_signal) {
        r[RCX] = thread->rip;
        r[R11] = thread->rflags;
        writes_tell_registers(
            thread, (struct register_write){WRITE_BY_SYSTEM_CALL, .general = 1 << RCX | 1 << R11});
    }
    thread->asks_kernel = false;
    bool is_admitted = likely(!thread->filters) || filters_admit(thread, &call);
    if (is_admitted && call.number == SYS_rt_sigreturn) {
        if (signal_mask_close(&mask))
            return signal_frame_return(thread, mask);
    } else if (is_admitted && !thread->has_signal) {
        writes_catch_up(thread);
        PROBE_TELL(before_system_call, thread, &call);
        writes_before_system_call(thread, &call);
        call.result = perform(thread, &call);
        /* dowse may not have noticed yet that whatever ran the file has been killed. */
        if (unlikely(call.result == -ETXTBSY) && own_link_catch_up())
            call.result = perform(thread, &call);
        if (unlikely(thread->asks_kernel) && call.result != SYSTEM_CALL_RESTART)
            filters_note_unasked();
    }
    if (call.result == SYSTEM_CALL_RESTART) {
        thread->rip -= SYSCALL_INSTRUCTION_BYTES;
        thread->abandoned.is_set = true;
        return ARRIVAL_PLAIN;
    }
    r[RAX] = call.result;
    writes_tell_registers(thread,
                          (struct register_write){WRITE_BY_SYSTEM_CALL, .general = 1 << RAX});
    if (is_admitted)
        writes_after_system_call(thread, &call);
    if (is_admitted)
        PROBE_TELL(after_system_call, thread, &call);
    return ARRIVAL_PLAIN;
}
