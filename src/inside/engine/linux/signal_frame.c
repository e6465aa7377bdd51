#include "engine/linux/signal_frame.h"

#include <errno.h>

#include "base/syscall.h"
#include "engine/engine.h"
#include "engine/linux/signals.h"
#include "engine/services/returns.h"
#include "engine/services/writes.h"
#include "engine/x86/switch.h"
#include "engine/x86/vectors.h"

#define USER_SEGMENTS UINT64_C(0x002b000000000033)
#define STACK_AUTODISARM INT32_MIN

enum {
    LEAST_STACK_BYTES = 2048,
    CONTEXT_FLAGS = 7, /* it has an xsave area, and a stack segment to be restored */
    FLAG_RESUME = 0x10000,
    FLAGS_RESTORED = FLAGS_ARITHMETIC | FLAG_DIRECTION | FLAG_ALIGNMENT_CHECK,
};

/* The words that the kernel leaves unused in a context keep what only the engine knows. */
enum {
    KEPT_RIP,
    KEPT_ARRIVAL,
    KEPT_PROBE_WORD
};

/** The kernel's ucontext, whose mask is shorter than libc's. */
struct context {
    uint64_t flags, link;
    stack_t stack;
    mcontext_t machine;
    uint64_t mask;
};

struct signal_frame {
    uint64_t return_address;
    struct context context;
    siginfo_t info;
};

static bool is_within(const stack_t *stack, uint64_t sp)
{
    return sp - 1 - (uintptr_t)stack->ss_sp < stack->ss_size;
}

static bool is_on_signal_stack(const struct engine_thread *thread)
{
    return !(thread->signal_stack.ss_flags & STACK_AUTODISARM) &&
           is_within(&thread->signal_stack, thread->registers[RSP]);
}

static long set_signal_stack(struct engine_thread *thread, stack_t wanted)
{
    int mode = wanted.ss_flags & ~STACK_AUTODISARM;
    if (is_on_signal_stack(thread))
        return -EPERM;
    if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE)
        return -EINVAL;
    if (mode != SS_DISABLE && wanted.ss_size < LEAST_STACK_BYTES)
        return -ENOMEM;
    thread->signal_stack = mode == SS_DISABLE ? (stack_t){.ss_flags = wanted.ss_flags} : wanted;
    return 0;
}

long signal_frame_sigaltstack(struct engine_thread *thread, const long arguments[6])
{
    stack_t old = thread->signal_stack, wanted;
    old.ss_flags = (old.ss_flags & STACK_AUTODISARM) | (!old.ss_size                 ? SS_DISABLE
                                                        : is_on_signal_stack(thread) ? SS_ONSTACK
                                                                                     : 0);
    if (arguments[0] && !program_read(&wanted, arguments[0], sizeof wanted))
        return -EFAULT;
    long result = arguments[0] ? set_signal_stack(thread, wanted) : 0;
    return result || !arguments[1] || program_write(arguments[1], &old, sizeof old) ? result
                                                                                    : -EFAULT;
}

static struct context context_of(const struct engine_thread *thread, uint64_t vector_area)
{
    const struct held_signal *signal = &thread->signal;
    struct context context = {.flags = CONTEXT_FLAGS,
                              .stack = thread->signal_stack,
                              .machine.fpregs = (fpregset_t)vector_area,
                              .mask = signal->mask};
    greg_t *slots = context.machine.gregs;
    for (unsigned reg = 0; reg < REGISTER_COUNT; reg++)
        slots[register_facts[reg].context_index] = thread->registers[reg];
    slots[REG_RIP] = thread->rip;
    bool is_after = signal->info.si_signo == SIGTRAP || signal->info.si_signo == SIGSYS;
    slots[REG_EFL] = thread->rflags | (signal->is_fault && !is_after ? FLAG_RESUME : 0);
    slots[REG_CSGSFS] = USER_SEGMENTS;
    slots[REG_ERR] = signal->error_code;
    slots[REG_TRAPNO] = signal->trap_number;
    slots[REG_OLDMASK] = signal->mask;
    slots[REG_CR2] = signal->fault_address;
    return context;
}

/* The kernel takes the program's registers and unblocks the signal in one step, so none of its
 * instructions runs. But the first process of a PID namespace cannot be killed like that. */
void signal_frame_die(struct engine_thread *thread, const siginfo_t *info)
{
    if (RAW_SYSCALL(getpid, 0) == 1)
        RAW_SYSCALL(exit_group, 128 + info->si_signo);
    uint8_t room[16384];
    signal_mask_block_all();
    struct context context = context_of(thread, vectors_save_in_frame((uintptr_t)(&room + 1)));
    context.mask = ~SIGNAL_BIT(info->si_signo);
    engine_lock(); /* for good, so that no thread sets another action */
    RAW_SYSCALL(rt_sigaction, info->si_signo, (long)&(struct signal_action){0}, 0, 8);
    signals_queue(info);
    switch_sigreturn((ucontext_t *)&context);
}

static _Noreturn void die_of_held_signal(struct engine_thread *thread)
{
    const struct held_signal *signal = &thread->signal;
    if (signal->is_fault)
        PROBE_TELL(faulted, thread, &signal->info, true);
    if (!thread->is_guest)
        PROBE_TELL(ending, thread, &(struct engine_ending){.signal = signal->info.si_signo});
    signal_frame_die(thread, &signal->info);
}

/* Returns the frame's address, or 0 if there is no room. */
static uint64_t write_frame(struct engine_thread *thread, const struct signal_action *action,
                            enum arrival arrival)
{
    const stack_t *stack = &thread->signal_stack;
    bool was_on_stack = is_on_signal_stack(thread);
    bool switches = (action->flags & SA_ONSTACK) && stack->ss_size && !was_on_stack;
    uint64_t top = switches ? (uintptr_t)stack->ss_sp + stack->ss_size
                            : thread->registers[RSP] - RED_ZONE_BYTES;
    uint64_t area = vectors_save_in_frame(top);
    struct signal_frame frame = {action->restorer, context_of(thread, area), thread->signal.info};
    uint64_t address = align_down(area - sizeof frame, 16) - 8;
    if (!area || ((switches || was_on_stack) && !is_within(stack, address)))
        return 0;
    unsigned long long *kept = frame.context.machine.__reserved1;
    kept[KEPT_RIP] = thread->rip;
    kept[KEPT_ARRIVAL] = arrival;
    kept[KEPT_PROBE_WORD] = engine.probe->signal_entered ? engine.probe->signal_entered(thread) : 0;
    if (frame.info.si_signo == SIGSYS &&
        frame.info.si_call_addr == (const void *)switch_system_call_made)
        frame.info.si_call_addr = (void *)thread->rip;
    if (!program_write_untold(address, &frame, sizeof frame))
        return 0;
    writes_tell_memory(address, top - address, WRITE_BY_SIGNAL);
    returns_forget(address);
    return address;
}

static void enter_handler(struct engine_thread *thread, uint64_t handler, uint64_t frame)
{
    struct register_write write = {WRITE_BY_SIGNAL,
                                   1 << RDI | 1 << RSI | 1 << RDX | 1 << RAX | 1 << RSP,
                                   .has_vectors = true, .old_rsp = thread->registers[RSP]};
    if (thread->signal_stack.ss_flags & STACK_AUTODISARM)
        thread->signal_stack = (stack_t){.ss_flags = SS_DISABLE};
    thread->registers[RDI] = thread->signal.info.si_signo;
    thread->registers[RSI] = frame + offsetof(struct signal_frame, info);
    thread->registers[RDX] = frame + offsetof(struct signal_frame, context);
    thread->registers[RAX] = 0;
    thread->registers[RSP] = frame;
    thread->rip = handler;
    thread->rflags &= ~FLAG_DIRECTION;
    vectors_reset();
    writes_tell_registers(thread, write);
}

static struct signal_action take_action(struct engine_thread *thread, int number)
{
    engine_lock();
    struct signal_action action = thread->actions[number], reset = action;
    reset.handler = HANDLER_DEFAULT;
    if (action.handler > HANDLER_IGNORE && (action.flags & SA_RESETHAND))
        signals_set_action(thread, number, reset);
    engine_unlock();
    return action;
}

/* The next signal may come at once. */
static void release(struct engine_thread *thread, uint64_t mask)
{
    thread->mask.is_closed = true;
    thread->has_waiting_mask = false;
    thread->is_unarmed = false;
    thread->has_signal = false;
    signal_mask_set(mask);
}

void signal_frame_discard(struct engine_thread *thread)
{
    release(thread, thread->signal.mask);
}

/* The action has changed since the signal came, or the engine caught it only to see the end. */
static void act_without_handler(struct engine_thread *thread, uint64_t handler)
{
    const struct held_signal *signal = &thread->signal;
    bool is_fatal = signals_default_is_fatal(signal->info.si_signo);
    if (signal->is_fault || (handler == HANDLER_DEFAULT && is_fatal && RAW_SYSCALL(getpid, 0) != 1))
        die_of_held_signal(thread);
    if (handler == HANDLER_DEFAULT && !is_fatal)
        signals_queue(&signal->info);
    release(thread, signal->mask);
}

enum arrival signal_frame_deliver(struct engine_thread *thread, enum arrival arrival)
{
    struct held_signal *signal = &thread->signal;
    int number = signal->info.si_signo;
    struct signal_action action = take_action(thread, number);
    if (action.handler <= HANDLER_IGNORE ||
        (signal->is_fault && (signal->mask & SIGNAL_BIT(number)))) {
        act_without_handler(thread, action.handler);
        return arrival;
    }
    if (signal->is_fault) {
        thread->caught_fault = *signal;
        PROBE_TELL(faulted, thread, &signal->info, false);
    }
    uint64_t frame = write_frame(thread, &action, arrival);
    if (!frame) {
        signal->info = (siginfo_t){.si_signo = SIGSEGV, .si_code = SI_KERNEL};
        signal->is_fault = true;
        if (number == SIGSEGV)
            die_of_held_signal(thread);
        return arrival;
    }
    enter_handler(thread, action.handler, frame);
    release(thread, (thread->has_waiting_mask ? thread->waiting_mask : signal->mask) | action.mask |
                        (action.flags & SA_NODEFER ? 0 : SIGNAL_BIT(number)));
    return ARRIVAL_CALL;
}

static bool load_vectors(uint64_t area)
{
    if (!area)
        vectors_reset();
    return !area || vectors_load_from_frame(area);
}

enum arrival signal_frame_return(struct engine_thread *thread, uint64_t mask)
{
    struct context context;
    if (!program_read(&context, thread->registers[RSP], sizeof context) ||
        !load_vectors((uintptr_t)context.machine.fpregs)) {
        signal_mask_set(mask);
        signals_raise_fault(thread, SIGSEGV, SI_KERNEL, 0);
        return ARRIVAL_PLAIN;
    }
    const greg_t *slots = context.machine.gregs;
    uint64_t old_rsp = thread->registers[RSP];
    for (unsigned reg = 0; reg < REGISTER_COUNT; reg++)
        thread->registers[reg] = slots[register_facts[reg].context_index];
    thread->rip = slots[REG_RIP];
    thread->rflags = (thread->rflags & ~FLAGS_RESTORED) | (slots[REG_EFL] & FLAGS_RESTORED);
    set_signal_stack(thread, context.stack);
    writes_tell_registers(thread, writes_of_all_registers(WRITE_BY_SIGNAL_RETURN, old_rsp));
    const unsigned long long *kept = context.machine.__reserved1;
    bool is_unmoved = kept[KEPT_RIP] == thread->rip && kept[KEPT_ARRIVAL] < ARRIVAL_COUNT;
    PROBE_TELL(signal_returned, thread, is_unmoved ? kept[KEPT_PROBE_WORD] : 0);
    signal_mask_set(context.mask);
    return is_unmoved ? kept[KEPT_ARRIVAL] : ARRIVAL_PLAIN;
}
