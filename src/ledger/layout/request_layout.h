/* What a client request asks of dowse, with LETTER_REQUEST. One thread asks at a time.
 * Freestanding. */
#pragma once

#include "ledger/layout/debug_layout.h"

/** The letter's value. */
enum client_question {
    QUESTION_PRINT,   /* show `text`, and then the `frames` if there are any */
    QUESTION_LEAKS,   /* check for leaks now, and fill in `leaks` */
    QUESTION_OPTION,  /* `text` is an option of Valgrind's, which is to hold from now on */
    QUESTION_MONITOR, /* run the monitor command in `text`; the answer is 1 if there is none such */
    QUESTION_SOURCE,  /* put the file and line of the one frame in `text`, or leave that empty */
};

/** Which loss records to show, by the check before. The values are those of memcheck.h. */
enum leak_delta {
    LEAK_DELTA_ANY,
    LEAK_DELTA_ADDED,
    LEAK_DELTA_CHANGED,
    LEAK_DELTA_NEW,
    LEAK_DELTA_COUNT
};

/** The lost blocks, direct or not; the possibly lost; the reachable; and the suppressed. */
struct leak_counts {
    uint64_t bytes[4], blocks[4];
};

struct request_section {
    /* The thread that asks. */
    uint32_t tid, thread_number;
    uint64_t thread_pointer, registers[CFI_REGISTER_COUNT];

    char text[DESK_DATA_BYTES];
    uint32_t frame_count;
    uint64_t frames[128];     /* from ledger_frame, innermost first */
    uint32_t is_quick, delta; /* for QUESTION_LEAKS */

    /* Set by dowse. */
    uint32_t is_served; /* if not, `text` may say why */
    uint64_t answer;
    struct leak_counts leaks; /* of the last check */
    uint64_t leak_errors;     /* how many loss records have counted as errors */
    uint32_t has_new_options; /* the `check_options` of the section of `check` are to be taken */

    /* While `check` waits for QUESTION_MONITOR, dowse may give it an order and set `has_order`.
     * The thread puts the order's data in `text`, and clears that word. */
    _Atomic uint32_t has_order;
    struct debug_order order;
    int64_t order_answer;
};
