/* Independent jobs, shared among the processor's cores. */
#pragma once

#include "base/macros.h"

/** Calls @job once for each index below @count, in any order and from several threads, and
 *  returns when all have. */
void parallel_for(size_t count, void (*job)(void *context, size_t index), void *context);

/** The same for the numbers below @count, in runs that start at multiples of 64, so that no two
 *  threads share a word of a bit set. */
void parallel_ranges(size_t count, void (*job)(void *context, struct range numbers), void *context);
