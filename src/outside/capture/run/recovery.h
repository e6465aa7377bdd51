/* Saves the profiles that a killed `dowse run` left in its folder. */
#pragma once

#include "capture/run/run.h"

struct recovery_options {
    pid_t dowse_pid;    /* of the one run to recover, or 0 for all of this user's */
    const char *output; /* as in run_options */
    void (*on_result)(void *context, const struct run_result *result);
    void *context;
};

/** The counters of a process that has ended are removed once they are saved. Those of one that
 *  still runs stay, and can be saved again. Finding none is an error. */
struct error *recovery_run(const struct recovery_options *options);
