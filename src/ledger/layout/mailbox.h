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
    LETTER_STARTED,     /* its ledger is complete; the rest is as for the next, or 0 */
    LETTER_EXECUTING,   /* it is about to become `text`; `value` is a hash of the name it used */
    LETTER_OBSTACLE,    /* what it runs, `text`, goes unwatched; `value` is a letter_obstacle */
    LETTER_EXEC_FAILED, /* it stays what it was, whatever it has said since LETTER_EXECUTING */

    /* The sender waits. */
    LETTER_ENDING, /* check it for leaks */
    LETTER_PEAK,   /* take a snapshot: its heap has reached the mark */
    LETTER_ERROR,  /* show error number `value`, or say in the ledger that it is suppressed */
    LETTER_CORE,   /* write its core file: the address in `text` has a `struct dump_request` */
    LETTER_MODULE, /* list, in the cost file, where to collect in module number `value` */
    LETTER_FRAME,  /* say what the frame in `text` is to Massif */
    LETTER_COSTS, /* dump or zero its counts: `value` is an `enum cost_cut`, and `text` the cause */
    LETTER_PATH,  /* it has no /proc: put in its ledger what is mapped at the address in `text` */
    LETTER_KEEP,  /* open its new modules, and protect exactly the executables that now run. It has
                   * its own open as descriptor `value`, unless that is NO_INDEX */
    LETTER_REQUEST,    /* serve a client request: `value` is an `enum client_question` */
    LETTER_OUTLINE,    /* give a piece of the outline of module `value`: see outline_layout.h */
    LETTER_DESCRIPTOR, /* show what the ledger's `descriptor` says */
    LETTER_DETOURS,    /* give the plan for module `value`, from the item numbered in `text` on */
    /* It has another user or root folder, and so cannot reach dowse's files. */
    LETTER_FILE, /* `text` is an abstract socket, a space and a file of the run's folder: send the
                  * descriptor there, along with `value`, or send `value` and an error number */
    LETTER_KIT,  /* copy the tracker or the engine to where it can see them */
};

/** Why a program goes unwatched. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_LEDGER,    /* its ledger could not be made */
    OBSTACLE_CONTROL,   /* it could not get the control file, by its path or by LETTER_FILE */
    OBSTACLE_KIT,       /* LETTER_KIT did not help */
    OBSTACLE_TWO_USERS, /* its real and effective IDs differ */
    OBSTACLE_OTHER_RUN, /* its DOWSE_RUN names another run */
    OBSTACLE_LEFT_OUT,  /* the user does not want it watched */
    OBSTACLE_COUNT
};

enum {
    OBSTACLE_SHIFT = 16 /* an error number, or 0, lies below */
};

static inline uint32_t letter_obstacle(enum obstacle obstacle, int error_number)
{
    return obstacle << OBSTACLE_SHIFT | error_number;
}

/** The ancillary data that carries one descriptor. It starts as a `struct cmsghdr` does. */
struct descriptor_message {
    struct {
        size_t bytes;
        int level, type;
    } header;
    int fd;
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
