/* Finds out where a signal has killed a process and why, and puts that in its recording. */
#pragma once

#include "capture/import/profile.h"

struct crash_findings;

/** @ledger is that of a process that waits for the answer to LETTER_ENDING. NULL if it is not dying
 *  of a signal, or cannot be read. Each stack keeps @depth_limit frames. */
struct crash_findings *crash_examine(const struct ledger *ledger, struct module_cache *cache,
                                     uint32_t depth_limit);

/** After the errors, since a stack that has run out is one. The process may be gone by now. */
void crash_import(struct import *import, const struct crash_findings *findings);

/** @findings may be NULL. */
void crash_findings_destroy(struct crash_findings *findings);
