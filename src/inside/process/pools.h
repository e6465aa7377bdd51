/* The blocks of the program's own pools, and the rest of what dowse.h tells. A pool's blocks lie
 * within malloc's or within a mapping, so they have a table of their own, and are no part of the
 * heap's totals. */
#pragma once

#include <dowse.h>

#include "process/threads.h"

/** @thread is busy. Only DOWSE_POOL_ALLOCATED needs @block to have a site. */
void process_pools_serve(struct process_thread *thread, enum dowse_request request,
                         struct live_block block);

/** Counts what the child has inherited. */
void process_pools_after_fork(void);
