/* Takes a census of one process at intervals, and saves the series after each. */
#pragma once

#include "capture/run/run.h"

struct watch_options {
    pid_t pid;            /* or 0, to start the command */
    char *const *command; /* it runs as it would alone, without the tracker */
    const char *output;   /* a pattern as output_path_expand takes it, or NULL */
    uint64_t interval_us;
    uint64_t most_censuses; /* or 0; a program that dowse started is then left to run to its end */
    struct text_vector ignored_edges;
    struct text_vector casts;                             /* as a snapshot takes them */
    void (*on_census)(const struct recording *recording); /* or NULL */
};

struct watch_outcome {
    struct run_outcome run;      /* if dowse started the program */
    struct recording *recording; /* with at least one census, or NULL */
    char *path;                  /* where that is saved */
};

/** Returns when the process has ended, when enough censuses are taken, or when a signal asks a
 * dowse that started no program to stop. After an error the censuses so far are in the file. Its
 * code is ESRCH if the process was gone too soon. */
struct error *watch_run(const struct watch_options *options, struct watch_outcome *outcome);

void watch_outcome_deinit(struct watch_outcome *outcome);
