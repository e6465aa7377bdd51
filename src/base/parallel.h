/* Independent jobs, shared among the processor's cores. */
#pragma once

#include "base/macros.h"

/** Calls @job once for each index below @count, in any order and from several threads, and
 *  returns when all have. */
void parallel_for(size_t count, void (*job)(void *context, size_t index), void *context);
