/* Turns the counts of a process under `dowse calls` into a recording's threads and costs. */
#pragma once

#include "capture/import/namer.h"
#include "ledger/reader/cost_baseline.h"

#define COSTS_WHY_UNCHECKED "'dowse calls' does not watch the heap"

/** How the counts of one process have been dumped and zeroed. Zeroed, they have not. */
struct cost_cuts {
    struct cost_baseline baseline;
    struct cost_part next; /* as the next import is to have it */
    bool is_cutting;       /* what that finds is then left out of later ones */
};

static inline void cost_cuts_apply(struct cost_cuts *cuts, struct cost_copy *copy)
{
    cost_baseline_subtract(&cuts->baseline, copy,
                           cuts->next.is_of_one_thread ? cuts->next.thread : NO_INDEX,
                           cuts->is_cutting);
}

/** @namer is that of @recording. A failure becomes one of the recording's warnings. @cuts may be
 * NULL. */
void costs_import(struct recording *recording, const struct ledger *ledger, struct namer *namer,
                  struct cost_cuts *cuts);

/** While the process runs: has the debug information read for the functions that it has entered
 *  since record *@next, so that less is left to do when it ends. */
void costs_read_ahead(const struct ledger *ledger, const struct known_module_vector *modules,
                      uint32_t *next);
