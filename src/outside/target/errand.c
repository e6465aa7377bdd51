#include "target/errand.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/rseq.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/x86_64/sizes.h"
#include "base/text.h"
#include "target/identity.h"
#include "target/modules.h"
#include "target/restart.h"

enum {
    CODE_BYTES = 64,
    SYSTEM_CALL_BYTES = 2,
    EAGER_LOOKS = 200, /* to wake from a nap takes longer than most errands do */
    NAP_NS = 10 * 1000 * 1000,
    /* A thread in a frozen control group is let go by ptrace, but does not run. */
    MOST_NAPS = 500,
    ALIGNMENT_CHECK_FLAG = 1 << 18,
};

/* In the order in which the code takes them. The red zone follows. */
struct errand_frame {
    uint64_t signal_mask, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, flags, rip;
};

_Static_assert(RED_ZONE_BYTES == 128 && SYS_getpid == 39 && SYS_rt_sigprocmask == 14, "see below");

/* A function's result is passed to a harmless system call, at which dowse sees it. */
extern const uint8_t errand_code[], errand_code_call[], errand_code_return[];
__asm__(".pushsection .rodata\n"
        "errand_code: call *%rax; mov %rax, %rdi; mov $39, %eax\n"
        "errand_code_call: syscall\n"
        "errand_code_return:\n"
        "    mov $14, %eax; mov $2, %edi; mov %rsp, %rsi; xor %edx, %edx; mov $8, %r10d; syscall\n"
        "    pop %rax; pop %rax; pop %rcx; pop %rdx; pop %rsi; pop %rdi\n"
        "    pop %r8; pop %r9; pop %r10; pop %r11; popf; ret $128\n"
        "    .org errand_code + 64, 0xcc\n"
        ".popsection");

int errand_open_memory(const struct target *target)
{
    AUTO(free) char *path = memory_format("/proc/%d/mem", target->threads.items[0].tid);
    return open(path, O_RDWR | O_CLOEXEC);
}

bool errand_write(int memory, uint64_t address, const void *bytes, size_t count)
{
    return pwrite(memory, bytes, count, (off_t)address) == (ssize_t)count;
}

/* The kernel ends such a sequence if the thread is interrupted, but only if it finds it there. */
static bool is_in_restartable_sequence(const struct target *target,
                                       const struct target_thread *thread)
{
    struct __ptrace_rseq_configuration registered = {0};
    if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread->tid, sizeof registered, &registered) < 0 ||
        !registered.rseq_abi_pointer)
        return false;
    struct rseq_cs sequence = {0};
    uint64_t address =
        target_word(target, registered.rseq_abi_pointer + offsetof(struct rseq, rseq_cs));
    target_read(target, address, &sequence, sizeof sequence);
    return thread->registers.rip - sequence.start_ip < sequence.post_commit_offset;
}

static uint64_t frame_of(const struct user_regs_struct *registers)
{
    return registers->rsp - RED_ZONE_BYTES - sizeof(struct errand_frame);
}

bool errand_is_under_way(const struct target *target, const struct target_thread *thread)
{
    uint8_t code[CODE_BYTES];
    uint64_t start = align_up(thread->registers.rip + 1, PAGE_BYTES) - CODE_BYTES;
    return thread->registers.rip >= start &&
           target_read(target, start, code, sizeof code) == sizeof code &&
           memcmp(code, errand_code, sizeof code) == 0;
}

static bool errand_suits(const struct target *target, const struct target_thread *thread)
{
    uint64_t lowest = frame_of(&thread->registers) - sizeof(uint64_t);
    const struct target_mapping *stack = target_find_mapping(target, lowest);
    return !thread->stop_signal && !thread->is_suspended && !thread->is_released && stack &&
           stack->writable && stack->range.end >= thread->registers.rsp &&
           !is_in_restartable_sequence(target, thread);
}

static bool is_loaded_part(const struct target_module *module, struct range range)
{
    for (const Elf64_Phdr *segment = module->segments;
         segment < module->segments + module->segment_count; segment++) {
        struct range common =
            range_common(range, range_at(module->bias + segment->p_vaddr, segment->p_memsz));
        if (segment->p_type == PT_LOAD && common.start < common.end)
            return true;
    }
    return false;
}

static uint64_t find_room_in(const struct target *target, const struct target_module *module)
{
    for (const Elf64_Phdr *segment = module->segments;
         segment < module->segments + module->segment_count; segment++) {
        uint64_t end = align_up(module->bias + segment->p_vaddr + segment->p_memsz, PAGE_BYTES);
        const struct target_mapping *mapping = target_find_mapping(target, end - 1);
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && mapping &&
            mapping->executable && !mapping->shared &&
            !is_loaded_part(module, (struct range){end - CODE_BYTES, end}))
            return end - CODE_BYTES;
    }
    return 0;
}

/* The C library and the loader are never unloaded, so they come first. The vdso has more than its
 * segment. */
static uint64_t find_room(struct target *target)
{
    SCOPED(target_module_vector_deinit) struct target_module_vector modules = {0};
    target_list_module_images(target, &modules);
    uint64_t other = 0;
    VECTOR_EACH (module, &modules) {
        uint64_t room = module->path[0] == '/' ? find_room_in(target, module) : 0;
        if (room && starts_with_any(path_base(module->path), WORDS("libc.so", "libc-2.", "ld-")))
            return room;
        other = other ?: room;
    }
    return other;
}

/* One that waits in the kernel is missed least. */
static const struct target_thread *choose_thread(const struct target *target)
{
    return VECTOR_FIND(thread, &target->threads,
                       (int64_t)thread->registers.orig_rax >= 0 && errand_suits(target, thread))
               ?: VECTOR_FIND(thread, &target->threads, errand_suits(target, thread));
}

static bool save_registers(const struct errand *errand)
{
    struct user_regs_struct own = errand->registers;
    long call = restart_pending_call(&own);
    if (call >= 0) {
        own.rax = call;
        own.rip -= SYSTEM_CALL_BYTES;
    }
    const struct errand_frame frame = {errand->signal_mask,
                                       own.rax,
                                       own.rcx,
                                       own.rdx,
                                       own.rsi,
                                       own.rdi,
                                       own.r8,
                                       own.r9,
                                       own.r10,
                                       own.r11,
                                       own.eflags,
                                       own.rip};
    return errand_write(errand->memory, errand->frame, &frame, sizeof frame);
}

static struct user_regs_struct registers_at(const struct errand *errand, const uint8_t *label)
{
    struct user_regs_struct registers = errand->registers;
    registers.rip = errand->code + (label - errand_code);
    registers.rsp = errand->frame;
    registers.orig_rax = -1;
    registers.eflags &= ~(uint64_t)ALIGNMENT_CHECK_FLAG;
    return registers;
}

static sigset_t child_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    return set;
}

struct error *errand_begin(struct errand *errand, struct target *target, int memory)
{
    *errand = (struct errand){target, .memory = memory, .code = find_room(target)};
    const struct target_thread *thread = choose_thread(target);
    if (!errand->code)
        return error_new("none of its modules has %d bytes to spare after its code", CODE_BYTES);
    if (!thread) {
        errno = EAGAIN;
        return error_errno("none of its threads can be borrowed");
    }
    if (identity_has_shadow_stack(thread->tid))
        return error_new("it has a shadow stack, which forbids dowse to borrow a thread");
    pid_t tid = thread->tid;
    if (ptrace(PTRACE_GETREGS, tid, 0, &errand->registers) != 0 ||
        ptrace(PTRACE_GETSIGMASK, tid, sizeof errand->signal_mask, &errand->signal_mask) != 0)
        return error_errno("thread %d", tid);
    errand->frame = frame_of(&errand->registers);
    if (!errand_write(memory, errand->code, errand_code, CODE_BYTES) || !save_registers(errand))
        return error_errno("the kernel does not let dowse write to its code");

    /* Only a thread that is on its way back may lose its signal mask. */
    struct user_regs_struct registers = registers_at(errand, errand_code_return);
    uint64_t all = UINT64_MAX;
    if (ptrace(PTRACE_SETREGS, tid, 0, &registers) != 0)
        return error_errno("thread %d", tid);
    errand->tid = tid;
    ptrace(PTRACE_SETSIGMASK, tid, sizeof all, &all);
    sigset_t set = child_signal();
    signal(SIGCHLD, SIG_DFL);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    return NULL;
}

/* The status of the thread's next stop, or 0 if it has ended or does not run. It never blocks: a
 * main thread that is killed reports only when dowse has collected the others. */
static int await_stop(const struct errand *errand)
{
    sigset_t set = child_signal();
    for (unsigned looks = 0, naps = 0; naps < MOST_NAPS; looks++) {
        siginfo_t stop = {0};
        if (waitid(P_PID, errand->tid, &stop, WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL) != 0)
            return 0;
        if (stop.si_pid)
            return stop.si_code == CLD_TRAPPED ? stop.si_status : 0;
        if (looks < EAGER_LOOKS
                ? sched_yield() == 0
                : sigtimedwait(&set, NULL, &(struct timespec){.tv_nsec = NAP_NS}) > 0)
            continue;
        if (!identity_live_thread(errand->target->pid))
            return 0;
        naps++;
    }
    return 0;
}

/* The signal that a stop has intercepted. With all others blocked, it is SIGSTOP or a fault. */
static long signal_of(int status)
{
    return status >> 8 || status == (SIGTRAP | 0x80) ? 0 : status;
}

/* Leaves @registers as they are when the code's system call has returned. */
static bool run_errand(struct errand *errand, struct user_regs_struct *registers,
                       const struct errand_observer *observer)
{
    uint64_t goal = errand->code + (errand_code_return - errand_code);
    bool has_entered = false;
    if (!errand->tid || ptrace(PTRACE_SETREGS, errand->tid, 0, registers) != 0)
        return false;
    for (int status = 0; ptrace(PTRACE_SYSCALL, errand->tid, 0, signal_of(status)) == 0;) {
        if (!(status = await_stop(errand)) || ptrace(PTRACE_GETREGS, errand->tid, 0, registers))
            break;
        if (status != (SIGTRAP | 0x80))
            continue;
        if (registers->rip == goal && has_entered)
            return true;
        has_entered = registers->rip == goal;
        if (observer)
            observer->on_call(observer->context, errand, registers);
    }
    /* If it ever runs again, it finds its way back by itself. */
    ptrace(PTRACE_INTERRUPT, errand->tid, 0, 0);
    await_stop(errand);
    errand->tid = 0;
    return false;
}

long errand_system_call(struct errand *errand, long number, const long arguments[6])
{
    struct user_regs_struct registers = registers_at(errand, errand_code_call);
    registers.rax = number;
    registers.rdi = arguments[0];
    registers.rsi = arguments[1];
    registers.rdx = arguments[2];
    registers.r10 = arguments[3];
    registers.r8 = arguments[4];
    registers.r9 = arguments[5];
    return run_errand(errand, &registers, NULL) ? (long)registers.rax : -ESRCH;
}

long errand_call(struct errand *errand, uint64_t function, long first, long second,
                 const struct errand_observer *observer)
{
    struct user_regs_struct registers = registers_at(errand, errand_code);
    registers.rax = function;
    registers.rdi = first;
    registers.rsi = second;
    return run_errand(errand, &registers, observer) ? (long)registers.rdi : -ESRCH;
}

/* The kernel decides whether to begin a system call again just after the kind of stop that the
 * thread was first in. So it is brought to one, which takes it through no instruction. */
void errand_end(struct errand *errand)
{
    pid_t tid = errand->tid;
    if (tid && ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0 && ptrace(PTRACE_CONT, tid, 0, 0) == 0 &&
        await_stop(errand) >> 8 == PTRACE_EVENT_STOP &&
        ptrace(PTRACE_SETSIGMASK, tid, sizeof errand->signal_mask, &errand->signal_mask) == 0)
        ptrace(PTRACE_SETREGS, tid, 0, &errand->registers);
    errand->tid = 0;
}
