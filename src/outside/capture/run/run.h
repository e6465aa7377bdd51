/* Runs a program, and makes a recording of it and of each process that it starts. */
#pragma once

#include <regex.h>

#include "capture/gdb/server.h"
#include "capture/run/collection.h"
#include "capture/snapshot/snapshotter.h"
#include "formats/suppress/suppressions.h"
#include "recording/recording.h"

struct client_message;
struct descriptor_news;
struct leak_inquiry;
struct massif_style;

/** A recording that is complete. */
struct run_result {
    const struct recording *recording;
    bool is_first;       /* of the process that dowse started */
    const char *path;    /* where it was saved, or NULL */
    const char *failure; /* why it could not be saved, or NULL */
};

/** What a callback wants done. The run clears `exit_status` once it has passed that on. */
struct run_orders {
    /* Unless it is 0, the process that waits for the callback exits with it, under the engine. One
     * that was not about to end does so at once, and has no result. */
    int exit_status;
    bool has_failed; /* so the first process must not be lost sight of by an exec */
};

/** VALGRIND_CLO_CHANGE. */
struct option_change {
    const struct recording *recording; /* has only the process's description */
    const char *text;
    struct check_options check; /* the process's, for the callback to change */
};

struct run_options {
    char *const *command;
    const char *probe;         /* the engine's, as probes/main.c names it; NULL for the tracker */
    const char *valgrind_tool; /* that the program is told it runs under, or NULL */
    const char *output;        /* a pattern as output_path_expand takes it, or NULL */
    struct text_vector debug_folders;
    struct collection_plan collection; /* for `calls` */
    struct calls_options calls;        /* the run works out `limits_collection` */
    uint32_t depth_limit;
    uint64_t sample_bytes; /* or 0, to record every block */
    bool keep_leftovers;
    struct suppressions suppressions;
    struct check_options check;
    struct gdb_wish gdb; /* under `check`; `on_warning` is then called from another thread too */
    bool counts_copies;  /* `usage` also records who copies how much */
    enum usage_subject usage_subject;
    const struct massif_style *massif; /* for that probe */
    struct snapshot_plan snapshots;
    uint64_t export_interval_us; /* or 0 */
    const regex_t *children;     /* the programs to record besides the first, or NULL for all */
    bool skips_execs;            /* only the first program is watched, and its forks */
    const char *skipped_paths, *skipped_arguments; /* lists of patterns with commas, or NULL */
    uint64_t stack_bytes;   /* the limit for the first thread's stack, or 0 */
    uint32_t merged_frames; /* a recursion with a round of at most so many frames shows once */
    uint32_t ignored_conventions; /* by the leak check: a set of `enum convention` */
    bool avoids_debuginfod;
    bool saves_nothing;
    /* Each process waits at its ending until its result has been taken. Then the first one also has
     * dowse's own process ID, if it can be watched and dowse need not outlast it. In that case
     * run_program returns in a copy of dowse, when all processes have ended. */
    bool acts_in_place;
    int unwatched_status; /* with that, the first process exits so rather than run unwatched */
    bool waits_for_all; /* else a copy of dowse stays behind for processes that outlive the first */
    bool reports_after_return; /* that copy, which has no standard streams, calls these too */

    /* A process begins, or has run another program. @recording has only its description. May be
     * NULL. */
    void (*on_start)(void *context, const struct recording *recording, bool is_fork);
    /* The first process's result comes after those of all that have ended before it. */
    void (*on_result)(void *context, const struct run_result *result);
    void (*on_warning)(void *context, const char *sentence);
    /* A mistake that is not suppressed is made for the first time, and its thread waits.
     * @recording has only that error and the process's description. May be NULL. */
    void (*on_error)(void *context, const struct recording *recording);
    /* A thread waits in a client request. These are all NULL, or none is. The second returns how
     * many loss records count as errors, and the third whether it has served the request. */
    void (*on_message)(void *context, const struct client_message *message);
    uint64_t (*on_leaks)(void *context, const struct leak_inquiry *inquiry);
    bool (*on_option)(void *context, struct option_change *change);
    /* With `check.descriptors`: a process that waits has something to say of one. */
    void (*on_descriptor)(void *context, struct recording *recording,
                          const struct descriptor_news *news);
    struct run_orders *orders; /* needed with `acts_in_place` */
    void *context;
};

struct run_outcome {
    int wait_status;
    bool was_in_place;  /* then the status is unknown, and nobody waits for the caller */
    bool could_not_run; /* the error is that of the exec */
};

struct error *run_program(const struct run_options *options, struct run_outcome *outcome);

void run_note_ending(struct recording *recording, int wait_status);
