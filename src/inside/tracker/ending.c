#include "tracker/ending.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/syscall.h"
#include "tracker/exports.h"
#include "tracker/modules.h"
#include "tracker/namespaces.h"
#include "tracker/patches.h"
#include "tracker/signals.h"
#include "tracker/threads.h"
#include "unwind/step.h"

enum {
    /* From exit to its handlers, or from abort to the system call. */
    MOST_LIBC_FRAMES = 6
};

static struct definition next_exit, next_quick_exit, next_abort, libc_start;
static volatile int quick_exit_status;

void ending_find_next(void)
{
    next_exit = exports_find_next("exit");
    next_quick_exit = exports_find_next("quick_exit");
    next_abort = exports_find_next("abort");
    libc_start = exports_find_in(exports_libc(), "__libc_start_main");
}

static bool step(struct unwind_frame *frame)
{
    struct code_module module;
    struct cfi_row row;
    uint64_t pc = unwind_frame_pc(frame);
    return modules_find(pc, &module) && cfi_find_row(&module.tables, pc, &row) &&
           unwind_step(frame, &row) == UNWIND_STEPPED;
}

/* The frames of the ending itself lie where the program's dead frames were, and their unwritten
 * slots still hold its pointers. These two leave them out of the live stack. */

static void leave_tracker(struct unwind_frame *frame)
{
    while (range_contains(process.ledger.header->layout.tracker, unwind_frame_pc(frame)) &&
           step(frame))
        ;
}

static bool is_within(const struct unwind_frame *frame, const struct definition *function)
{
    return unwind_frame_pc(frame) - (uintptr_t)function->address < function->size_bytes;
}

static bool leave_function(struct unwind_frame *frame, const struct definition *function)
{
    struct unwind_frame outer = *frame;
    for (unsigned i = 0; i < MOST_LIBC_FRAMES; i++) {
        bool is_inside = is_within(&outer, function);
        if (!step(&outer))
            return false;
        if (is_inside) {
            *frame = outer;
            return true;
        }
    }
    return false;
}

/* Once main has returned, the frames of libc that called it hold nothing of the program's, apart
 * from what the constructors left in their unwritten slots. */
static void leave_start(struct unwind_frame *frame)
{
    struct code_module module;
    struct unwind_frame outer = *frame;
    if (modules_find(unwind_frame_pc(frame), &module) && module.link_map == libc_start.module &&
        step(&outer) && is_within(&outer, &libc_start) && step(&outer))
        *frame = outer;
}

/* @signal is NULL for an exit, which has the @status. */
static void report(const struct unwind_frame *frame, const void *vector_words,
                   const struct ledger_signal *signal, int status)
{
    uint64_t mask = tracker_block_signals();
    namespaces_check();
    process_end((struct process_ending){frame, vector_words, (uintptr_t)__builtin_thread_pointer(),
                                        signal != NULL, signal ? (int)signal->number : status,
                                        signal});
    tracker_restore_signals(mask);
}

/* Otherwise it may be that of the child of a vfork. */
static bool is_own_ending(void)
{
    if (tracker_ready() && (RAW_SYSCALL(getpid, 0) <= 0 || RAW_SYSCALL(gettid, 0) <= 0)) {
        process_note_unchecked("how it ended",
                               "a seccomp filter that was not installed through the C library "
                               "refuses the tracker's calls. 'dowse check' sees every filter");
        return false;
    }
    if (tracker_ready() && tracker_owns_ledger())
        return true;
    process_note_child();
    return false;
}

void ending_by_system_call(const struct unwind_frame *frame)
{
    if (is_own_ending())
        report(frame, NULL, NULL, (int)frame->registers[CFI_RDI] & 0xff);
}

/* @through is the function of libc's that led here, if any. */
static void report_call(const struct definition *through, bool is_abort, int status)
{
    if (!is_own_ending())
        return;
    struct unwind_frame frame;
    unwind_frame_here(&frame);
    struct ledger_signal signal = {SIGABRT, SI_TKILL, process.pid, .is_abort = true};
    memcpy(signal.registers, frame.registers, sizeof signal.registers);
    leave_tracker(&frame);
    if (through && leave_function(&frame, through))
        leave_tracker(&frame);
    if (through == &next_exit)
        leave_start(&frame);
    report(&frame, NULL, is_abort ? &signal : NULL, status);
}

static struct unwind_frame frame_of(const ucontext_t *context)
{
    struct unwind_frame frame = {.interrupted = true};
    dwarf_registers_from_context(frame.registers, context);
    return frame;
}

bool ending_is_abort(const ucontext_t *context)
{
    struct unwind_frame frame = frame_of(context);
    return leave_function(&frame, &next_abort);
}

void ending_by_signal(const siginfo_t *info, const ucontext_t *context)
{
    if (!is_own_ending())
        return;
    struct unwind_frame frame = frame_of(context);
    struct ledger_signal signal = process_describe_signal(info);
    memcpy(signal.registers, frame.registers, sizeof signal.registers);
    signal.trap_number = context->uc_mcontext.gregs[REG_TRAPNO];
    signal.error_code = context->uc_mcontext.gregs[REG_ERR];
    signal.trap_address = context->uc_mcontext.gregs[REG_CR2];
    if (info->si_signo == SIGABRT && leave_function(&frame, &next_abort))
        leave_tracker(&frame);
    report(&frame, context->uc_mcontext.fpregs->_xmm, &signal, 0);
}

static void after_exit_handlers(int status, void *unused __attribute__((unused)))
{
    report_call(&next_exit, false, status & 0xff);
}

static void after_quick_exit_handlers(void)
{
    report_call(&next_quick_exit, false, quick_exit_status & 0xff);
}

int ending_exit_last_thread(int status)
{
    report_call(NULL, false, status & 0xff);
    errno = (int)-raw_syscall6(SYS_exit, (const long[6]){status});
    if (tracker_owns_ledger())
        process.ledger.header->ending.was_refused = true;
    return -1;
}

/* The call is the program's. If its seccomp filter refuses it, this crashes as glibc's does. */
void ending_exit(int status)
{
    report_call(NULL, false, status & 0xff);
    raw_syscall6(SYS_exit_group, (const long[6]){status});
    for (;;)
        __asm__ volatile("hlt");
}

void ending_catch_exit(const struct link_map *libc)
{
    patches_replace(libc, "_exit", ending_exit);
}

void ending_start(void)
{
    ending_catch_exit(exports_libc());
    /* Unlike atexit, on_exit is not tied to this library, so it outlasts every destructor. */
    on_exit(after_exit_handlers, NULL);
    extern int __cxa_at_quick_exit(void (*handler)(void), void *module);
    __cxa_at_quick_exit(after_quick_exit_handlers, NULL);
}

static _Noreturn void leave_through(const struct definition *function, int status)
{
    ((void (*)(int))function->address)(status);
    __builtin_unreachable();
}

EXPORTED void quick_exit(int status)
{
    tracker_find_next();
    quick_exit_status = status;
    leave_through(&next_quick_exit, status);
}

/* A handler may abort on a signal stack that has no room for a second signal frame, as Rust's does
 * after a stack overflow. So an abort that is sure to kill reports without one. */
EXPORTED void abort(void)
{
    tracker_find_next();
    if (signals_restore_default(SIGABRT))
        report_call(NULL, true, 0);
    leave_through(&next_abort, 0);
}
