/* Turns a ledger's counters into a recording's threads, sites and totals. */
#pragma once

#include "capture/namer.h"

/** Sets what the ledger knows of the process: its numbers, its file and its arguments. */
void profile_describe_process(struct recording *recording, const struct ledger_header *header);

/** Returns, for each site of the ledger, the recording's site or NO_INDEX. The caller frees it.
 *  @namer is that of @recording and @ledger. */
uint32_t *profile_import(struct recording *recording, const struct ledger_copy *ledger,
                         struct namer *namer);
