/* The one way for a watched process to tell dowse something, or to ask for something. It lies in
 * memory that all the processes of a run share, so it needs no descriptor and no permission.
 *
 * A sender takes a free place, writes its letter, draws a ticket and rings the doorbell. dowse
 * reads letters in the order of their tickets, and frees each place when it has done what the
 * letter asks. That is the whole answer, so a sender that is killed while it waits blocks nobody.
 */
#pragma once

#include <stdatomic.h>

#include "base/macros.h"

enum letter_kind {
    /* The sender goes on at once. */
    LETTER_STARTED,     /* its ledger is complete; `value` is as below, or 0 */
    LETTER_UNWATCHED,   /* it has no ledger, because of the error number in `value` */
    LETTER_EXECUTING,   /* it is about to become `text`; `value` is a hash of the name it used */
    LETTER_EXEC_FAILED, /* and stays what it was */

    /* The sender waits. */
    LETTER_ENDING, /* check it for leaks */
    LETTER_PEAK,   /* take a snapshot: its heap has reached the mark */
    LETTER_ERROR,  /* show error number `value`, or say in the ledger that it is suppressed */
    LETTER_MODULE, /* list, in the cost file, where to collect in module number `value` */
};

struct letter {
    uint32_t kind;
    uint32_t pid;
    uint32_t ledger; /* the number of the sender's, or 0 */
    uint32_t value;
    char text[496];
};

enum {
    MAILBOX_PLACES = 32,
    /* Every real ticket is odd. */
    TICKET_NONE = 0,
    TICKET_WRITING = 2,
};

struct mailbox {
    _Atomic uint32_t doorbell; /* a futex; raised after any change that dowse should look at */
    _Atomic uint32_t drawn;    /* twice the number of tickets so far */
    _Atomic uint32_t tickets[MAILBOX_PLACES]; /* futexes */
    struct letter letters[MAILBOX_PLACES];
};
