/* What a process under `check` shares with dowse for a debugger and for a core file. Freestanding.
 *
 * A run has one *desk*, and so one debugged process at a time. That process stops itself, and then
 * one of its threads carries out dowse's orders until it is told to go on. Nothing in it knows of
 * gdb, and all that it has been told is undone when the desk closes or dowse dies. */
#pragma once

#include "arch/x86_64/registers.h"
#include "base/signals.h"
#include "ledger/layout/control.h"

enum {
    /* A *call* gets a thread to look at the desk. It is the signal that glibc uses for setuid, and
     * so lets no program block, with an si_code that nothing else uses. */
    CALL_SIGNAL = 33,
    CALL_CODE = -0x4d06,

    DESK_DATA_BYTES = 4096,
    DEBUG_WATCHES_MAX = 32,
    DEBUG_WATCH_BYTES_MAX = 1 << 30,
    /* Of an xsave area in the standard form: the x87, SSE, AVX and AVX-512 registers. */
    DEBUG_VECTOR_FEATURES = 0xe7,
    DEBUG_VECTOR_BYTES = 2688,
    DEBUG_XMM_OFFSET = 160,
    DEBUG_PRESENT_OFFSET = 512,
};

struct debug_registers {
    _Alignas(64) uint8_t vectors[DEBUG_VECTOR_BYTES];
    uint64_t general[REGISTER_COUNT];
    uint64_t rip, rflags, fs_base, gs_base;
};

enum debug_cause {
    DEBUG_NO_CAUSE,
    DEBUG_START,
    DEBUG_EXEC,
    DEBUG_ERROR,
    DEBUG_SIGNAL,
    DEBUG_BREAKPOINT,
    DEBUG_WATCH,
    DEBUG_STEP,
    DEBUG_INTERRUPT,
};

enum debug_access {
    DEBUG_WRITES = 1,
    DEBUG_READS = 2,
};

/** Why the process has stopped. */
struct debug_stop {
    uint32_t cause, tid;
    uint32_t ledger; /* the process's */
    uint32_t error;  /* its number in the ledger, or 0 */
    uint32_t access; /* that the watch is for */
    uint64_t address;
    siginfo_t info;
};

/** The answer is 0 or more, or else minus an error number. */
enum debug_verb {
    ORDER_THREADS,        /* lists the IDs from number `address` on, and counts those listed */
    ORDER_GET_REGISTERS,  /* of thread `value` */
    ORDER_SET_REGISTERS,  /* which take effect only with the next of the last two orders */
    ORDER_READ,           /* counts the bytes */
    ORDER_WRITE,          /* writes all or fails */
    ORDER_AUXILIARY,      /* gives the auxiliary vector, and counts its bytes */
    ORDER_ROUTINES,       /* lists dowse's own string routines, and counts them */
    ORDER_SET_BREAKPOINT, /* or, if `value` is 0, clears it */
    ORDER_ADD_WATCH,      /* `value` is a set of `enum debug_access` */
    ORDER_REMOVE_WATCH,
    ORDER_LOCATE,   /* describes `address` as an access to it would be */
    ORDER_GET_BITS, /* gives a `struct debug_byte` for each of `bytes` */
    ORDER_MARK,     /* `value` is an `enum debug_mark` */
    ORDER_RESUME,   /* by `value` plans. A thread follows the first that is for it, if any */
    ORDER_DETACH,
};

enum debug_mark {
    MARK_FORBIDDEN,
    MARK_UNDEFINED,
    MARK_DEFINED,
    MARK_DEFINED_IF_ALLOWED,
};

struct debug_order {
    uint32_t verb, value;
    uint64_t address, bytes;
};

struct debug_plan {
    uint32_t tid;    /* or 0 for any */
    uint32_t signal; /* that it is to get, or 0 */
    uint32_t steps;  /* it stops again after an instruction that leaves it outside `range` */
    struct range range;
};

struct debug_byte {
    uint8_t undefined_bits, is_forbidden;
};

struct debug_routine {
    uint64_t address;
    char name[24];
};

/** Values of a desk's `owner` that are no process's ID. */
#define DESK_CLOSED 0U
#define DESK_FREE UINT32_MAX

enum desk_turn {
    TURN_RUNNING, /* the program's */
    TURN_DOWSE,   /* the process has stopped, or has answered an order */
    TURN_ORDER,
};

struct debug_desk {
    /* A process takes a free desk. Once that has ended, dowse frees the desk or closes it. */
    _Atomic uint32_t owner;
    _Atomic uint32_t turn; /* a futex */

    /* Set by dowse. */
    uint32_t first_error; /* no process takes the desk before its shown error of this number */
    _Atomic bool stops_at_start;
    _Atomic bool is_connected;
    _Atomic bool wants_stop;         /* a call follows */
    bool shares_terminal;            /* with the debugger, whose input no thread must wait for */
    _Atomic uint64_t passed_signals; /* which are no reason to stop */

    /* Set by the owner. */
    _Atomic bool is_executing; /* so it may be a program that a call would kill */
    _Atomic bool has_ended;
    uint32_t ending_signal, ending_status;
    struct debug_stop stop;

    struct debug_order order;
    int64_t answer;
    union desk_data {
        uint8_t bytes[DESK_DATA_BYTES];
        uint32_t tids[DESK_DATA_BYTES / sizeof(uint32_t)];
        struct debug_registers registers;
        struct debug_plan plans[DESK_DATA_BYTES / sizeof(struct debug_plan)];
        struct debug_byte states[DESK_DATA_BYTES / sizeof(struct debug_byte)];
        struct debug_routine routines[DESK_DATA_BYTES / sizeof(struct debug_routine)];
        struct ledger_error place;
    } data;
};

_Static_assert(sizeof(struct debug_desk) <= sizeof((struct ledger_control *)0)->debug_room,
               "the desk fits");

static inline struct debug_desk *debug_desk_of(struct ledger_control *control)
{
    return (void *)control->debug_room;
}

/** For LETTER_CORE, in the sender's memory. All its threads rest. */
struct dump_request {
    uint32_t signal; /* that is about to end it */
    uint32_t is_dumpable, thread_count;
    uint64_t limit_bytes;          /* the hard one */
    struct range auxiliary_vector; /* the program's */
    /* The one that made the error comes first. Of the others' `vectors`, only xmm0 to xmm15 are
     * filled in. */
    struct core_thread {
        uint32_t tid;
        struct debug_registers registers;
    } threads[];
};
