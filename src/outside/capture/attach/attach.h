/* Tracks a process that is already running, for a while, and makes a recording of that. */
#pragma once

#include "capture/run/run.h"

struct attach_wish {
    pid_t pid;
    uint64_t duration_us; /* or 0, for until dowse is interrupted or the process ends */
    bool trusts_filters;  /* seccomp filters that cannot be read are taken to kill nothing */
    /* The process is being recorded, and was paused for so long to begin that. */
    void (*on_attached)(pid_t pid, const char *program, uint64_t pause_us);
};

/** Serves those of @options that concern the heap of one process. It blocks the signals that would
 *  interrupt or suspend dowse, and leaves them so. */
struct error *attach_run(const struct attach_wish *wish, const struct run_options *options);
