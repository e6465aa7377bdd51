#include "engine/linux/signals.h"

#include <errno.h>
#include <string.h>

#include "base/syscall.h"
#include "engine/cache/dispatch.h"
#include "engine/code/loans.h"
#include "engine/engine.h"
#include "engine/linux/space.h"
#include "engine/message.h"
#include "engine/services/steering.h"
#include "engine/services/stops.h"
#include "engine/x86/switch.h"
#include "engine/x86/vectors.h"

enum {
    TRAP_INVALID_OPCODE = 6,
    TRAP_PAGE_FAULT = 14,
    PAGE_FAULT_USER_FETCH = 0x14,
    FILLS_PER_CATCH = 64,
};

static struct signal_action process_actions[SIGNAL_MAX + 1];

void signals_queue(const siginfo_t *info)
{
    switch_own_call(SYS_rt_tgsigqueueinfo,
                    (const long[6]){RAW_SYSCALL(getpid, 0), RAW_SYSCALL(gettid, 0), info->si_signo,
                                    (long)info});
}

void signals_raise_fault(struct engine_thread *thread, int number, int code, uint64_t address)
{
    uint64_t mask;
    if (!signal_mask_close(&mask))
        return;
    bool is_fetch = number == SIGSEGV && code != SI_KERNEL;
    thread->signal = (struct held_signal){
        .info = {.si_signo = number, .si_code = code},
        .mask = mask,
        .trap_number = is_fetch ? TRAP_PAGE_FAULT : TRAP_INVALID_OPCODE,
        .error_code = is_fetch ? PAGE_FAULT_USER_FETCH | (code == SEGV_ACCERR) : 0,
        .fault_address = is_fetch ? address : 0,
        .is_fault = true,
    };
    thread->signal.info.si_addr = (void *)address;
    thread->has_signal = true;
}

static uint64_t *mask_of(ucontext_t *context)
{
    return (uint64_t *)&context->uc_sigmask;
}

/* Faults stay unblocked: the kernel kills a thread that has one while it is blocked. */
static void hold(struct engine_thread *thread, const siginfo_t *info, ucontext_t *context,
                 bool is_fault)
{
    const greg_t *registers = context->uc_mcontext.gregs;
    thread->signal = (struct held_signal){*info,
                                          signal_mask_of_program(thread, *mask_of(context)),
                                          registers[REG_ERR],
                                          registers[REG_TRAPNO],
                                          registers[REG_CR2],
                                          is_fault};
    thread->has_signal = true;
    *mask_of(context) |= ~FAULT_SIGNALS;
}

static _Noreturn void fail_inside(int number, uint64_t pc, const siginfo_t *info)
{
    extern const char __ehdr_start[];
    if (number == SIGTRAP)
        message_fatal("the program has set the trap flag, to step through its own code");
    if (number == SIGBUS)
        message_fatal("a file with code was cut short");
    uint64_t base = cache_contains(pc) ? (uintptr_t)cache.start : (uintptr_t)__ehdr_start;
    struct message *message =
        MESSAGE("signal %d at %s+0x%lx on 0x%lx, after the program's ", number,
                cache_contains(pc) ? "cache" : "engine", pc - base, (uintptr_t)info->si_addr);
    message_add_place(message, thread_current()->rip);
    message_fatal(message->text);
}

/* Finds the program's instruction, and sets rip. NULL if @pc is in code that should not fault. */
static const struct mark *locate(struct engine_thread *thread, uint64_t pc)
{
    engine_lock();
    const struct block *block = cache_contains(pc) ? cache_block_at(pc) : NULL;
    engine_unlock();
    uint64_t address = block ? block->address : 0;
    for (unsigned i = 0; block && i < block->count; i++) {
        const struct mark *mark = &cache.marks[block->first_mark + i];
        if (cache_offset((const uint8_t *)pc) - block->hot - mark->start < mark->bytes) {
            thread->rip = address;
            thread->abandoned.how = (struct abandonment){
                block->note, i, i < block->counted_at ? 0 : block->count, .is_fault = true};
            return mark;
        }
        address += mark->source_bytes;
    }
    return NULL;
}

static bool is_unmapped(const siginfo_t *info)
{
    return info->si_signo == SIGSEGV && info->si_code == SEGV_MAPERR;
}

/* Whether the fault was on memory of dowse's, which is there now. */
static bool repair(const siginfo_t *info)
{
    uint64_t address = (uintptr_t)info->si_addr;
    if (info->si_signo == SIGBUS)
        return engine.probe->replace_page && engine.probe->replace_page(address);
    if (!is_unmapped(info))
        return false;
    return (space_plan.grow && space_plan.grow(address)) || space_fill(address, false);
}

/* A test that runs ahead of a branch may be given numbers that are no addresses, and then would
 * have memory filled in without end. So now and then the probe hears of such a fault too. */
static uint64_t resume_added_code(const siginfo_t *info, uint64_t pc)
{
    static _Atomic unsigned fills;
    if (info->si_signo == SIGTRAP || !cache_contains(pc))
        fail_inside(info->si_signo, pc, info);
    bool is_filled = is_unmapped(info) && space_fill((uintptr_t)info->si_addr, true);
    if (is_filled && ++fills % FILLS_PER_CATCH)
        return pc;
    engine_lock();
    uint64_t resume = cache_resume_after_fault(pc);
    engine_unlock();
    if (!resume && !is_filled)
        fail_inside(info->si_signo, pc, info);
    return resume ?: pc;
}

/* If another signal is held, that one goes first, and the fault will happen again. */
static void on_fault(struct engine_thread *thread, siginfo_t *info, ucontext_t *context)
{
    greg_t *registers = context->uc_mcontext.gregs;
    uint64_t pc = registers[REG_RIP];
    bool is_after = info->si_signo == SIGTRAP;
    const struct mark *mark = info->si_signo == SIGTRAP && info->si_code == TRAP_TRACE
                                  ? NULL
                                  : locate(thread, pc - is_after);
    if (!mark) {
        registers[REG_RIP] = resume_added_code(info, pc);
        return;
    }
    if (mark->borrowed.holds_counter)
        *loans_counter_word(thread) =
            registers[register_facts[engine.counter_register].context_index];
    for (unsigned reg = 0; reg < REGISTER_COUNT; reg++)
        if (mark->borrowed.registers >> reg & 1)
            registers[register_facts[reg].context_index] = thread->spills[reg];
    if (mark->borrowed.flags)
        registers[REG_EFL] = thread_merge_flags(thread, registers[REG_EFL]);
    if (is_after && !thread->has_signal)
        thread->rip += mark->source_bytes;
    else
        thread->abandoned.is_set = true;
    if ((uintptr_t)info->si_addr == pc)
        info->si_addr = (void *)thread->rip;
    if (!thread->has_signal)
        hold(thread, info, context, true);
    thread->departure = DEPARTURE_FAULT;
    registers[REG_RIP] = (greg_t)switch_enter;
}

static bool is_between(uint64_t pc, const void *start, const void *end)
{
    return range_contains((struct range){(uintptr_t)start, (uintptr_t)end}, pc);
}

/* Returns where the thread goes on, so as to notice the signal soon. */
static uint64_t interrupt(struct engine_thread *thread, uint64_t pc, uint64_t sp)
{
    /* A lean routine goes straight back into its block, so that is pinned. */
    if (sp > thread->stack_top && sp <= (uintptr_t)(thread->lean_stack_top - 1)) {
        dispatch_interrupt(thread, (uintptr_t)thread->lean_stack_top[-1].return_address);
        return pc;
    }
    if (cache_contains(pc))
        return dispatch_interrupt(thread, pc);
    thread->is_unarmed = true;
    if (is_between(pc, switch_resume, switch_resume_end))
        return (uintptr_t)switch_rearm;
    if (is_between(pc, switch_system_call, switch_system_call_made) ||
        is_between(pc, switch_judged_call, switch_judged_call_made))
        return (uintptr_t)switch_system_call_restart;
    return pc;
}

/* A crash handler may send its own thread the very siginfo of a fault. */
static bool is_fault(const siginfo_t *info, uint64_t pc)
{
    return (SIGNAL_BIT(info->si_signo) & FAULT_SIGNALS) && info->si_code > 0 &&
           pc != (uintptr_t)switch_system_call_made && pc != (uintptr_t)switch_own_call_made &&
           pc != (uintptr_t)switch_judged_call_made &&
           (info->si_signo != SIGTRAP || info->si_code <= TRAP_TRACE || info->si_code == SI_KERNEL);
}

static void take_signal(struct engine_thread *thread, siginfo_t *info, ucontext_t *context)
{
    greg_t *pc = &context->uc_mcontext.gregs[REG_RIP];
    vectors_learn(context->uc_mcontext.fpregs);
    if (is_fault(info, *pc)) {
        if (repair(info))
            return;
        if (is_between(*pc, switch_guarded, switch_guarded_failed))
            *pc = (greg_t)switch_guarded_failed;
        else
            on_fault(thread, info, context);
    } else if (!signal_mask_put_off(thread, info, mask_of(context))) {
        hold(thread, info, context, false);
        *pc = interrupt(thread, *pc, context->uc_mcontext.gregs[REG_RSP]);
    }
}

/* %gs is the program's while one of its instructions uses it. But the thread's record also lies
 * just above the stack for signals. */
static void on_signal(int number, siginfo_t *info, ucontext_t *context)
{
    (void)number;
    __builtin_ia32_writeeflags_u64(0); /* the kernel leaves the alignment check on */
    uint64_t record = (uintptr_t)context->uc_stack.ss_sp + context->uc_stack.ss_size;
    uint64_t gs_base = thread_gs_base();
    thread_set_gs_base(record);
    take_signal(thread_current(), info, context);
    if (context->uc_mcontext.gregs[REG_RIP] != (greg_t)switch_enter)
        thread_set_gs_base(gs_base);
}

/* The engine has a handler for these, whatever the program's action is. */
static bool is_always_caught(int number)
{
    return (SIGNAL_BIT(number) & FAULT_SIGNALS) || (number == CALL_SIGNAL && engine.probe->steer);
}

void signals_set_action(struct engine_thread *thread, int number, struct signal_action action)
{
    thread->actions[number] = action;
    struct signal_action own = {
        .handler = action.handler,
        .flags = (action.flags & (SA_RESTART | SA_NOCLDSTOP | SA_NOCLDWAIT)) | SA_SIGINFO |
                 SA_ONSTACK | ACTION_RESTORER,
        .restorer = (uintptr_t)switch_restorer,
        .mask = UINT64_MAX,
    };
    if (action.handler > HANDLER_IGNORE || is_always_caught(number) ||
        (action.handler == HANDLER_DEFAULT && signals_default_is_fatal(number)))
        own.handler = (uintptr_t)on_signal;
    RAW_SYSCALL(rt_sigaction, number, (long)&own, 0, 8);
}

uint64_t signals_ignored_faults(const struct engine_thread *thread)
{
    uint64_t ignored = 0;
    for (uint64_t left = FAULT_SIGNALS; left; left &= left - 1) {
        int number = __builtin_ctzll(left) + 1;
        if (thread->actions[number].handler == HANDLER_IGNORE)
            ignored |= SIGNAL_BIT(number);
    }
    return ignored;
}

void signals_ignore_in_kernel(struct engine_thread *thread, uint64_t signals, bool ignores)
{
    engine_lock();
    for (; signals; signals &= signals - 1) {
        int number = __builtin_ctzll(signals) + 1;
        if (ignores)
            RAW_SYSCALL(rt_sigaction, number,
                        (long)&(struct signal_action){.handler = HANDLER_IGNORE}, 0, 8);
        else
            signals_set_action(thread, number, thread->actions[number]);
    }
    engine_unlock();
}

/* Ignoring a signal discards one that is pending. The kernel kills a thread that has a fault while
 * it ignores the signal, so no other may run meanwhile. */
static void discard_pending(struct engine_thread *thread, const void *data)
{
    int number = *(const int *)data;
    signals_ignore_in_kernel(thread, SIGNAL_BIT(number), true);
    signals_ignore_in_kernel(thread, SIGNAL_BIT(number), false);
    THREADS_EACH (other)
        if (other->actions == thread->actions)
            signal_mask_discard(other, SIGNAL_BIT(number));
}

long signals_rt_sigaction(struct engine_thread *thread, const long arguments[6])
{
    int number = (int)arguments[0];
    struct signal_action wanted;
    if (arguments[3] != 8)
        return -EINVAL;
    if (arguments[1] && !program_read(&wanted, arguments[1], sizeof wanted))
        return -EFAULT;
    if (number < 1 || number > SIGNAL_MAX ||
        (arguments[1] && (SIGNAL_BIT(number) & UNCATCHABLE_SIGNALS)))
        return -EINVAL;
    engine_lock();
    struct signal_action old = thread->actions[number];
    if (arguments[1]) {
        wanted.mask &= ~UNCATCHABLE_SIGNALS;
        wanted.flags &= SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART |
                        SA_NODEFER | SA_RESETHAND | ACTION_RESTORER;
        signals_set_action(thread, number, wanted);
    }
    engine_unlock();
    if (arguments[1] && wanted.handler == HANDLER_IGNORE && (SIGNAL_BIT(number) & FAULT_SIGNALS)) {
        if (thread->is_guest)
            discard_pending(thread, &number);
        else
            stops_run(thread, discard_pending, &number);
    }
    return !arguments[2] || program_write(arguments[2], &old, sizeof old) ? 0 : -EFAULT;
}

void signals_init(struct engine_thread *thread)
{
    uint64_t mask;
    const uint64_t all = UINT64_MAX;
    RAW_SYSCALL(rt_sigprocmask, SIG_SETMASK, (long)&all, (long)&mask, sizeof mask);
    thread->actions = process_actions;
    for (int number = 1; number <= SIGNAL_MAX; number++) {
        struct signal_action *action = &process_actions[number];
        RAW_SYSCALL(rt_sigaction, number, 0, (long)action, 8);
        /* Setting an action that ignores a signal would discard one that is pending. */
        if (is_always_caught(number) ||
            (action->handler == HANDLER_DEFAULT && signals_default_is_fatal(number)))
            signals_set_action(thread, number, *action);
    }
    signal_mask_set(mask);
}

void signals_after_fork(struct engine_thread *thread)
{
    thread->actions = memmove(process_actions, thread->actions, sizeof process_actions);
    signal_mask_discard(thread, FAULT_SIGNALS);
    thread->mask.left_pending = 0;
}
