/* One thread of the program. %gs points at its record. */
#pragma once

#include <stdatomic.h>

#include "arch/x86_64/registers.h"
#include "base/signals.h"
#include "engine/buffers/notes.h"
#include "engine/x86/offsets.h"

enum {
    THREAD_PROBE_OFFSET = 16384,
    THREAD_STACKS_BYTES = 320 << 10, /* the engine's, just below the record */
    SIGNAL_MAX = 64,
    FLAGS_ARITHMETIC = 0x8d5,
};

struct call_filter;
struct call_frame;
struct call_stack;
struct debug_thread;
struct engine_thread;

/** What of the program's is in the thread's record, and not in the processor. */
struct borrowed {
    uint16_t registers; /* in `spills` */
    bool flags;         /* in `saved_flags` */
    bool holds_counter; /* the probe's counter is in its register, and its word is out of date */
};

/** C code that translated code calls. It sees the program's registers in @thread. If it changes
 *  rip, the program goes on from there. */
typedef void callout_function(struct engine_thread *thread, const void *data);

/** The top of the small stack that a routine has when ops_call_lean calls it. */
struct lean_call {
    const uint8_t *return_address;
    uint64_t counter, argument;
};

/** A block that a signal made the thread leave. */
struct abandonment {
    uint64_t note;   /* from its plan */
    uint8_t done;    /* its instructions that have run */
    uint8_t counted; /* those that the code from the probe's `ran` has been told of */
    bool is_fault;   /* in the next one, so the code that comes before that has run too */
};

/** A signal that the kernel has delivered to the engine, and the engine not yet to the program. */
struct held_signal {
    siginfo_t info;
    uint64_t mask; /* the program's, when it came */
    uint64_t error_code, trap_number, fault_address;
    bool is_fault;
};

/** A signal may be pending in both at once. */
enum signal_queue {
    SIGNAL_QUEUE_THREAD,
    SIGNAL_QUEUE_PROCESS,
    SIGNAL_QUEUE_COUNT
};

/** What the kernel's mask does not say about the signals of faults: see linux/signal_mask.h. The
 *  engine's handler shares it with the thread that it interrupts. */
struct fault_mask {
    _Atomic uint64_t blocked;      /* by the program */
    _Atomic uint64_t awaited;      /* which the current system call takes all the same */
    _Atomic uint64_t left_pending; /* for a signalfd, and so blocked in the kernel too */
    _Atomic uint64_t parked[SIGNAL_QUEUE_COUNT]; /* in `parked_signals` */
    volatile bool is_in_kernel;                  /* all of `blocked` is, for a system call */
    volatile bool is_closed;
};

/** The start of a wrapper, or a wrapper's call of the original: see services/wrappers.h. */
struct wrapped_entry {
    uint64_t sp, function;
    uint64_t return_address; /* of the second kind; else 0 */
};

struct request_notes {
    uint64_t callee_sp; /* see services/client_requests.h; or 0 */
    uint32_t count;
    struct wrapped_entry entries[16]; /* the innermost ones, outermost first */
};

struct engine_thread {
    /* The program's, whenever the engine or a callout runs. Its %fs stays in the processor. */
    uint64_t registers[REGISTER_COUNT];
    uint64_t rflags, rip;

    uint64_t resume; /* where in the cache to go on */
    uint64_t stack_top, switch_enter;
    struct engine_thread *self;
    uint32_t departure;       /* why the cache was left: see engine/cache/cache.h */
    volatile bool has_signal; /* in `signal` */
    volatile bool is_unarmed; /* and nothing yet makes the thread leave the cache for it */
    uint32_t saved_flags;     /* as lahf and seto leave them in eax */
    /* The program's values of borrowed registers. During a callout, the borrower's. */
    uint64_t spills[REGISTER_COUNT];
    _Alignas(16) uint8_t xmm[16][16];

    _Atomic uint32_t in_cache;
    bool leaves_block; /* A callout sets this to go on at rip in whatever translation that now has.
                        */
    uint32_t pinned;   /* a block, or 0 */
    struct {
        struct abandonment how;
        bool is_set;
    } abandoned;
    uint64_t gs_base; /* the program's */

    struct held_signal signal;
    struct held_signal caught_fault; /* the last that went to a handler */
    struct fault_mask mask;
    bool has_waiting_mask; /* the current system call replaces the mask */
    uint64_t waiting_mask;
    stack_t signal_stack;          /* the program's */
    struct signal_action *actions; /* by number; the process's, or a guest's `own_actions` */

    uint32_t tid;
    bool is_guest; /* a vfork child or the like: another process, in this one's memory */
    bool is_leaving, clears_handlers;
    uint64_t start_mask;
    struct range exec_memory;

    /* See linux/filters.h. */
    const struct call_filter *_Atomic filters; /* the newest */
    const struct call_filter *filters_in_kernel;
    bool asks_kernel; /* the current system call is to go through switch_judged_call */

    struct lean_call *lean_stack_top; /* the end of one */

    /* For the services, and for linux/buffers.c. */
    struct call_frame *top_frame, *frame_limit;
    uint64_t old_rsp, old_break, fs_base;
    struct buffer_notes buffer_notes;
    struct request_notes requests;
    _Atomic bool is_resting;
    bool is_in_system_call;

    /* From here on, nothing is cleared when the record is used again. */
    _Atomic uint32_t is_free;
    struct engine_thread *older;
    struct call_stack *call_stack;
    struct debug_thread *debug; /* for a probe that steers */
    struct signal_action own_actions[SIGNAL_MAX + 1];
    /* By number. No signal of a fault has a higher one than SIGSEGV. */
    siginfo_t parked_signals[SIGNAL_QUEUE_COUNT][SIGSEGV + 1];
};

/** Every record ever made, newest first, including free ones. Changed under the engine's lock. */
extern struct engine_thread *_Atomic threads;

#define THREADS_EACH(item) \
    for (struct engine_thread * (item) = threads; (item); (item) = (item)->older)

static inline struct engine_thread *thread_current(void)
{
    struct engine_thread *thread;
    __asm__ volatile("mov %%gs:%c1, %0" : "=r"(thread) : "i"(THREAD_SELF));
    return thread;
}

/** The probe's own `thread_bytes`. They are zero at first, and kept when a record is used again. */
static inline void *thread_probe_area(struct engine_thread *thread)
{
    return (char *)thread + THREAD_PROBE_OFFSET;
}

static inline uint64_t thread_fs_base(void)
{
    uint64_t base;
    __asm__ volatile("rdfsbase %0" : "=r"(base));
    return base;
}

static inline void thread_set_fs_base(uint64_t base)
{
    __asm__ volatile("wrfsbase %0" : : "r"(base) : "memory");
}

static inline uint64_t thread_gs_base(void)
{
    uint64_t base;
    __asm__ volatile("rdgsbase %0" : "=r"(base));
    return base;
}

static inline void thread_set_gs_base(uint64_t base)
{
    __asm__ volatile("wrgsbase %0" : : "r"(base) : "memory");
}

/** Puts the flags that translated code has saved back into @rflags. */
static inline uint64_t thread_merge_flags(const struct engine_thread *thread, uint64_t rflags)
{
    uint64_t saved = (thread->saved_flags >> 8 & 0xd5) | (thread->saved_flags & 1) << 11;
    return (rflags & ~(uint64_t)FLAGS_ARITHMETIC) | saved;
}

/** The reverse: @rflags as `saved_flags`. */
static inline uint32_t thread_flags_to_save(uint64_t rflags)
{
    return (rflags & 0xff) << 8 | (rflags >> 11 & 1);
}

/** A record with a copy of the registers of @parent, if there is one. Needs the engine's lock,
 *  except for the first. */
struct engine_thread *thread_create(const struct engine_thread *parent);

/** Makes @thread the caller's: its %gs, and its stack for signals. */
void thread_adopt(struct engine_thread *thread);

/** At a function's first instruction: returns @value without running the function. */
void thread_return(struct engine_thread *thread, uint64_t value);

struct unwind_frame;

/** The program's registers, for unwind_step. */
void thread_unwind_frame(const struct engine_thread *thread, struct unwind_frame *out);

/** Copies from or to the program's memory. False if some of it is not accessible. */
bool program_read(void *to, uint64_t address, size_t bytes);
bool program_write(uint64_t address, const void *from, size_t bytes);

/** The same, for a caller that tells the probe itself. */
bool program_write_untold(uint64_t address, const void *from, size_t bytes);

/** False if the text cannot be read or does not fit. */
bool program_read_text(char *to, uint64_t address, size_t capacity);
