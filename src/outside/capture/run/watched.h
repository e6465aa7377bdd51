/* One process of a run, from when its ledger appears until it has a recording. */
#pragma once

#include <sys/types.h>

#include "capture/crash/crash.h"
#include "capture/import/costs.h"
#include "capture/import/module_cache.h"
#include "capture/run/history.h"
#include "capture/run/timeline.h"
#include "capture/snapshot/snapshotter.h"
#include "ledger/reader/mail.h"
#include "ledger/reader/reader.h"
#include "recording/recording.h"
#include "target/read_plan.h"

/** What a process's client requests have left for the next ones. */
struct request_history {
    struct leak_vector leaks; /* of the last check, with the ledger's sites */
    struct amount suppressed;
    struct read_plan plan;
    bool is_within_line; /* of what it has had printed */
};

struct watched {
    struct ledger *ledger;
    struct module_cache *cache;
    uint32_t number; /* of the ledger */
    pid_t pid;
    int pidfd;         /* readable once it has ended; negative if descriptors are scarce */
    uint64_t start_us; /* on the run's clock */
    struct known_module *executable;
    struct known_module_vector modules; /* by the ledger's numbers; NULL where unknown */
    uint32_t read_ahead_to;             /* see costs_read_ahead */
    uint64_t read_ahead_us;             /* when namer_read_ahead was last called */
    struct cost_cuts cuts;
    struct timeline timeline;
    struct history history;
    struct snapshotter *snapshotter;
    char *rank;                  /* in its MPI job, or NULL */
    bool is_gone;                /* as watched_is_gone last said */
    bool has_died;               /* since then, so it may still have letters to be read */
    bool hides_suppressed;       /* errors, for a reader that lacks the run's suppressions */
    bool is_ignored;             /* it is to have no recording */
    bool is_reported;            /* and so is ignored from now on, though it is not yet gone */
    int forced_status;           /* that it is to exit with, or 0 */
    char *earlier_program;       /* what the process ran before an exec, or NULL */
    struct watched *earlier;     /* the last of those that had errors or gaps, or NULL */
    struct strings shown_errors; /* their signatures */
    struct request_history requests;
    struct crash_findings *crash; /* once a signal is about to kill it, or NULL */
    struct recording *recording;  /* once it has asked to end */
};

DEFINE_VECTOR(watched_vector, struct watched *)

/** Takes over @ledger. */
struct watched *watched_create(struct ledger *ledger, struct module_cache *cache,
                               const struct snapshot_plan *plan, uint64_t now_us);
void watched_destroy(struct watched *watched);
DEFINE_CLEANUP(watched_destroy, struct watched)

/** Whether it has an error or a gap, which an exec must not wipe out with the profile. */
bool watched_has_findings(const struct watched *watched);

/** Makes @watched the successor, by exec, of @earlier, which it takes over. */
void watched_succeed(struct watched *watched, struct watched *earlier);

/** Destroys @watched, and removes its files from the run's folder. */
void watched_forget(struct watched *watched);

/** Whether the process has ended. */
bool watched_is_gone(const struct watched *watched);

/** Whether the process has become another program, which does not have its ledger. */
bool watched_has_left(const struct watched *watched, bool if_unknown);

/** For LETTER_PATH. */
void watched_name_mapping(struct watched *watched, uint64_t address);

void watched_open_new_modules(struct watched *watched);

/** The same for all that @copy has, so that `modules` has an item for each. */
void watched_open_last_modules(struct watched *watched, const struct ledger_copy *copy);

/** @child has just started. A fork goes on from its parent's last leak check. */
void watched_note_child(struct watched *parent, struct watched *child);

/** Moves its clock, samples its memory, and opens the modules that are new. */
void watched_serve(struct watched *watched, uint64_t now_us);

/** For LETTER_ENDING, before the next: finds out about any signal that is killing it. */
void watched_examine_crash(struct watched *watched, uint32_t depth_limit);

/** For LETTER_ENDING: checks it for leaks and makes its recording. In between it answers @mail,
 *  unless that is NULL. */
void watched_end(struct watched *watched, uint64_t now_us, struct mail *mail);

/** The same for a process that goes on. It is paused only to be copied, if there is room for that.
 *  The error's code is ESRCH if it is gone. */
struct error *watched_check_running(struct watched *watched, uint64_t now_us);

/** For LETTER_ERROR: the process's description, and error @number if that can be read. */
struct recording *watched_record_error(struct watched *watched, uint32_t number);

/** For LETTER_DETOURS. */
void watched_give_detours(struct watched *watched, const struct letter *letter);

/** For LETTER_OUTLINE. */
void watched_give_outline(struct watched *watched, const struct letter *letter);

/** The profile as it stands, with no leak check, for the reason that @why_unchecked gives. The
 *  process is never stopped, but @explains_resident takes time that follows the size of its heap.
 */
struct error *watched_record_so_far(struct watched *watched, const char *why_unchecked,
                                    bool explains_resident, struct recording **out);

/** Writes the profile so far to RECORDING.NUMBER.pprof, where RECORDING is the path that @pattern
 *  gives the process, less its ".dowse". */
struct error *exporter_write(struct watched *watched, const char *pattern, bool is_first,
                             uint32_t number);

/** The rank that the launcher put in the process's environment, released with free(); or NULL. */
char *placement_read_rank(pid_t pid);

/** @rank may be NULL. */
void placement_describe(struct recording *recording, const char *rank);
