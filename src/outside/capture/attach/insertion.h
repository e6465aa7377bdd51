/* Puts the agent into a process, and makes its allocators lead there.
 *
 * All threads are stopped meanwhile. Each step leaves a process that works if dowse goes no
 * further: the agent is whole before any hook leads to it, and passes every call on until the last
 * step. */
#pragma once

#include "capture/attach/image.h"
#include "capture/attach/plan.h"
#include "capture/run/run_folder.h"
#include "ledger/reader/reader.h"

struct insertion_wish {
    pid_t pid;
    const struct attach_plan *plan;
    const struct agent_image *image;
    struct run_folder *folder;
    bool trusts_filters; /* as for vetting_of_filters */
};

struct insertion {
    struct ledger *ledger;
    int memory; /* the process's, which an exec leaves behind */
    uint64_t phase_address;
    uint64_t pause_us;
};

/** The error is as in vetting.h. Its code is EAGAIN if the moment was wrong. After a success, the
 *  caller owns the ledger and the descriptor. */
struct error *insertion_run(const struct insertion_wish *wish, struct insertion *out);
