/* How a signal ended a process: where its thread was, and why. */
#pragma once

#include "base/vector.h"
#include "ledger/layout/kinds.h"

/** Recordings store these values, so a new one goes at the end. */
enum crash_cause {
    CRASH_SIGNAL, /* it came from outside, from the kernel, or from the program's own hand */
    CRASH_NULL_POINTER,
    CRASH_WILD_ADDRESS,
    CRASH_READ_ONLY,
    CRASH_PROTECTED,
    CRASH_EXECUTED_DATA,
    CRASH_STACK_EXHAUSTED,
    CRASH_BEYOND_FILE,
    CRASH_MISALIGNED,
    CRASH_DIVISION,
    CRASH_ARITHMETIC,
    CRASH_ILLEGAL_INSTRUCTION,
    CRASH_BREAKPOINT,
    CRASH_FAULT, /* of the processor's, of which no more is known */
    CRASH_ABORT,
    CRASH_ASSERTION,
    CRASH_CANARY,
    CRASH_FORTIFY,
    CRASH_HEAP_CORRUPTED,
    CRASH_UNCAUGHT_EXCEPTION,
    CRASH_TERMINATE, /* std::terminate, with no exception */
    CRASH_PANIC,
    CRASH_CAUSE_COUNT
};

/** The fields for text hold strings, or NO_STRING. */
struct crash {
    uint32_t pid, tid;
    uint32_t thread_number; /* or 0, if it has never used the allocator */
    uint32_t thread_name;

    /* The signal that killed the process. */
    uint32_t signal;
    uint32_t code;         /* its si_code, to be read as an int32_t */
    uint32_t sender_pid;   /* or 0 */
    uint32_t ending_stack; /* never an end */

    /* If a handler caught a fault and then ended the process, the rest is about that fault. */
    uint32_t cause;
    uint32_t stack;  /* never an end */
    uint32_t access; /* an `enum memory_access` */
    bool has_address;
    uint64_t address;     /* the kernel's si_addr, or where that is 0, the instruction's operand */
    uint32_t routine;     /* what the innermost frame called, such as "strlen" */
    uint32_t explanation; /* whole sentences */
    uint32_t message;     /* the program's own: the text of an assertion, or of an exception */

    /* For a stack that a recursion has used up. The rest is 0 without `recursion_calls`. */
    uint64_t recursion_calls; /* of the function that has the most frames */
    uint32_t recursion_depth; /* the nodes of `stack` before its first frame */
    uint32_t round_depth;     /* and before its second */
    uint32_t entry_plus_one;  /* the stack of the callers of its last frame, if it has any */
};

DEFINE_VECTOR(crash_vector, struct crash)

/** As in JSON. */
static inline const char *crash_cause_name(enum crash_cause cause)
{
    static const char *const names[CRASH_CAUSE_COUNT] = {"signal",          "null-pointer",
                                                         "wild-address",    "read-only",
                                                         "protected",       "executed-data",
                                                         "stack-exhausted", "beyond-file",
                                                         "misaligned",      "division-by-zero",
                                                         "arithmetic",      "illegal-instruction",
                                                         "breakpoint",      "fault",
                                                         "abort",           "assertion",
                                                         "canary",          "fortify",
                                                         "heap-corrupted",  "uncaught-exception",
                                                         "terminate",       "panic"};
    return names[cause];
}
