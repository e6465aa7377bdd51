/* What the files of this folder share.
 *
 * A thread that has a reason to stop becomes the *leader*. It has every other one *held*, waits
 * until each has parked or is in a system call, and then serves the desk. Only the leader reads and
 * changes the `shown` registers and the plans of other threads. */
#pragma once

#include "engine/services/steering.h"

enum {
    NESTED_CALLS_MAX = 8,
    SYSTEM_CALL_BYTES = 2,
};

/** An instruction, in one frame. */
struct thread_place {
    uint64_t rip, sp;
};

enum thread_action {
    THREAD_RUNS,
    THREAD_STEPS,
    THREAD_IS_HELD
};

enum thread_presence {
    THREAD_IS_AWAY,
    THREAD_IS_IN_CALL, /* of the kernel; `shown` has it just before that */
    THREAD_IS_PARKED,
};

enum signal_standing {
    SIGNAL_IS_NEW,
    SIGNAL_IS_TOLD, /* and the debugger's answer is yet to be acted on */
    SIGNAL_IS_PASSED,
};

/** A function that the debugger has called. If that dies, nobody else can undo the call. */
struct forced_call {
    struct debug_registers before;
    uint64_t return_address; /* on the stack */
};

struct debug_thread {
    _Atomic uint32_t action; /* a futex */
    _Atomic uint32_t presence;
    uint64_t serial; /* in the order of creation */
    struct range step_range;
    uint32_t given_signal; /* by the debugger, and not yet acted on */

    /* Reasons to stop. */
    uint32_t error;
    bool has_stepped;
    struct watch_hit {
        uint64_t address; /* or 0 */
        uint32_t access;
        bool has_happened;
    } hit;

    bool runs_alone, is_repeating, is_before_call, is_in_request, has_told_fault;
    struct thread_place alone, repeated;

    /* The result of a system call is kept back while the debugger takes the thread to be before the
     * instruction, and while it is open whether a signal has really interrupted it. */
    struct kept_result {
        struct thread_place place; /* zeros if there is none */
        long result;
        bool is_interruption;
    } kept;

    enum signal_standing standing;
    struct thread_place told_at;
    uint32_t passed_signal; /* which the kernel is to bring back */
    struct held_signal last_signal;

    bool is_changed; /* since `original` */
    bool must_load;
    unsigned call_count;
    struct debug_registers shown, original;
    struct forced_call calls[NESTED_CALLS_MAX];
};

extern struct debugging {
    const struct probe *inner; /* the probe without the debugger's parts */
    struct debug_desk *desk;
    _Atomic bool is_attached; /* the desk is this process's, or was when it last looked */
    _Atomic bool has_leader;
    enum thread_action new_action; /* for a thread that is created, under the engine's lock */
    enum debug_cause first_cause;  /* for a stop before the first instruction */
    uint32_t pid;
} debugging;

static inline struct thread_place thread_place_of(const struct engine_thread *thread)
{
    return (struct thread_place){thread->rip, thread->registers[RSP]};
}

static inline bool thread_is_at(const struct engine_thread *thread, struct thread_place place)
{
    return thread->rip == place.rip && thread->registers[RSP] == place.sp;
}
