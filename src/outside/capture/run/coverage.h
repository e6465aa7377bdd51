/* What the recordings of a run say of the processes that dowse could not follow to their end. */
#pragma once

#include "capture/run/run.h"
#include "capture/run/strays.h"
#include "ledger/layout/layout.h"

/** Whether the user wants @program recorded, if it is not what the first process runs. */
bool coverage_is_wanted(const struct run_options *options, const char *program);

/** Adds the entry for @stray, unless the user has left it out. */
void coverage_note_stray(struct recording *recording, const struct run_options *options,
                         const struct stray *stray, bool is_first);

/** For the finished recording of the process that has @header. */
void coverage_note_ending(struct recording *recording, const struct ledger_header *header);
