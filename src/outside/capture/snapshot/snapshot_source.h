/* A process at one moment, which a snapshot is read from: a copy of its memory, or its core. */
#pragma once

#include "heaps/mirror.h"
#include "ledger/reader/reader.h"
#include "target/residency.h"

struct snapshot_source {
    struct target *target;
    bool is_core;
    bool is_held;      /* there was no room for a copy, so it stays stopped as long as this lasts */
    bool is_unsettled; /* a thread would not leave the allocator */
    struct residency resident; /* zeroed if it is not known */
    uint64_t pause_us;
    uint64_t time_us; /* since the process started; for its owner to set */

    /* Both NULL unless the process is tracked. A core of --stop-on-error has only the second. */
    struct ledger *ledger;
    struct ledger_copy *counters;

    /* Of a process that is under dowse and is not read as tracked: the set of dowse's memory. */
    struct range_vector tracker_memory;

    struct undefined_words undefined; /* none unless it runs under `check` */
};

struct source_options {
    bool starts_era;
    uint64_t period_us; /* as in a stop_rule */
};

/** Stops the process, copies it and lets it go on. Nothing in it depends on dowse meanwhile.
 *  The error's code is ESRCH if the process is gone. */
struct error *snapshot_source_copy(struct snapshot_source *source, pid_t pid,
                                   const struct source_options *options);

/** @sysroot may be NULL. */
struct error *snapshot_source_open_core(struct snapshot_source *source, const char *path,
                                        const char *sysroot);

/** Safe after a failure, and leaves the source zeroed. */
void snapshot_source_deinit(struct snapshot_source *source);
