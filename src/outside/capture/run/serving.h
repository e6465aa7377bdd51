/* A run while it lasts: hears the processes, and makes each one's recording when it ends. Only
 * run.c and attach.c, which start and finish a run, use this. */
#pragma once

#include "capture/run/keepers.h"
#include "capture/run/kits.h"
#include "capture/run/run.h"

struct run {
    const struct run_options *options;
    const char *probe; /* as in the options, or that of `run` if the tracker cannot be loaded */
    struct run_folder *folder;
    struct module_cache cache;
    uint64_t start_us, start_unix_us;
    struct watched_vector processes;
    struct gdb_server *gdb; /* or NULL */
    struct kits kits;
    struct keeper_vector keepers;
    char *own_file, *kit_name;
    struct stray_vector strays;
    uint64_t exported_us;
    uint32_t export_count;
    bool export_has_failed;
    bool has_deadly_filter; /* which may kill a keeper too */

    pid_t first_pid;
    bool is_in_place; /* the first process is no child, so `first_pidfd` tells of its end */
    int first_pidfd;
    struct watched *ending_first; /* in place: it waits at its ending for its result to be taken */
    bool first_is_untrackable;
    bool first_has_reported; /* the very program that dowse started */
    bool first_has_ended, has_warned;
    uint64_t first_end_us;
    int wait_status;
    struct recording *first_recording; /* held back until the others are done */
    bool is_silent;                    /* it is the copy that stays behind */
};

/** Serves until the first process has ended or waits at its ending, or else @until_all_end. */
void serving_loop(struct run *run, bool until_all_end);

/** Answers every letter that has come. */
void serving_answer_letters(struct run *run);

/** Makes the recording of @watched, and saves it. That of the first process is held back. */
void serving_conclude(struct run *run, struct watched *watched, bool is_gone);

/** The same for one that waits at its ending, and is ignored from then on. */
void serving_conclude_early(struct run *run, struct watched *watched);

/** Serves --export-every. */
void serving_export_if_due(struct run *run);

/** Applies the suppressions, and hands @recording to `on_result`. */
void serving_save(const struct run *run, struct recording *recording, bool is_first);

/** Passes on what the callbacks have ordered while @watched waits. That may be NULL. */
void serving_obey(struct run *run, struct watched *watched);

/** Destroys the process at @place, and leaves NULL there. */
void serving_forget(struct run *run, struct watched **place);

/** Starts and ends keepers, for the processes that now run. */
void serving_settle_keepers(struct run *run);

/** Adds the gap of a first program that has no ledger. */
void serving_note_first_program(struct run *run, struct recording *recording);

/** For `on_warning`. */
void serving_warn(const struct run *run, const char *sentence);
