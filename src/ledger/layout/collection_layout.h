/* When a process under `dowse calls` counts, what it counts besides, and how it has dowse cut its
 * counts into parts. Freestanding. */
#pragma once

#include "base/macros.h"

/** What the outermost call of a function does. In an answer to LETTER_MODULE, a bit for each stands
 *  where a ledger_frame has its module. */
enum cost_trigger {
    TRIGGER_WITHIN, /* the thread counts only during such a call */
    TRIGGER_TOGGLE, /* its entry and its return each turn the thread's counting on or off */
    TRIGGER_ZERO_BEFORE,
    TRIGGER_DUMP_BEFORE,
    TRIGGER_DUMP_AFTER,
    TRIGGER_COUNT
};

/** What only Callgrind's files have. Each is counted in the `calls` of an edge. The `callee` of
 *  that edge is this number more than the slot of a block, of a function, or COST_NO_EDGE. */
enum cost_extra {
    EXTRA_JUMPS, /* from the site to a block; the others are of the site itself, or of a call */
    EXTRA_ATOMICS,
    EXTRA_SYSTEM_CALLS,
    EXTRA_SYSTEM_TIME,
    EXTRA_SYSTEM_PROCESSOR_TIME,
    EXTRA_COUNT
};

enum {
    EXTRA_FIRST_EVENT = EXTRA_ATOMICS,
    /* The record of a jump's site has its length, and in the next four bits this. */
    JUMP_IS_CONDITIONAL = 1,
};

/** Zeroed, everything is counted, and the program's requests are served. */
struct collection_options {
    uint8_t triggers;    /* a bit for each kind that some name has been given for */
    uint8_t extras;      /* a bit for each */
    bool starts_paused;  /* each thread, until it is toggled */
    bool starts_stopped; /* the process, until a request starts it */
    bool ignores_requests;
    bool stubs_are_functions;
    bool omits_calls;    /* entries are noted, and nothing else. It rules out triggers */
    uint32_t tick_ns;    /* the unit of the times of system calls */
    uint64_t dump_every; /* so many basic blocks, or 0 */
};

/** The low byte of the value of LETTER_COSTS. The rest is the number of the sender's area. */
enum cost_cut {
    CUT_ZERO,
    CUT_REQUEST,
    CUT_NAMED_REQUEST, /* the letter's text is the program's own */
    CUT_BEFORE,        /* for this and the next, it is the slot of the function */
    CUT_AFTER,
    CUT_PERIODIC,
    CUT_COUNT
};

enum {
    CUT_AREA_SHIFT = 8
};
