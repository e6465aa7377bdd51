/* Turns a ledger's counters into a recording's threads, sites and totals. */
#pragma once

#include "capture/import/namer.h"

/** Sets what the ledger knows of the process: its numbers, its file, its arguments and its ending.
 */
void profile_describe_process(struct recording *recording, const struct ledger_header *header);

/** Gives a recording the stacks and threads of a ledger's sites. */
struct import {
    struct recording *recording;
    const struct ledger_copy *ledger;
    struct namer *namer;
    struct wrapper_finder *wrappers;
    struct map threads_by_index;
    uint32_t *thread_numbers; /* for each thread of the ledger */
    struct cost_cuts *cuts;   /* or NULL */
};

/** @modules is as for namer_create. */
struct import import_init(struct recording *recording, const struct ledger_copy *ledger,
                          const struct known_module_vector *modules);
void import_deinit(struct import *import);

/** The stack, thread and allocator of a site that is sound. Its figures are zeros. */
struct site import_site(struct import *import, uint32_t site);

/** Returns, for each site of the ledger, the recording's site or NO_INDEX. The caller frees it. */
uint32_t *profile_import(struct import *import);
