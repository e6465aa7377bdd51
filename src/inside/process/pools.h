/* The blocks of the program's own pools, and the rest of what dowse.h tells. A pool's blocks lie
 * within malloc's or within a mapping, so they have a table of their own, and are no part of the
 * heap's totals. The leak check takes them in place of the block around them. */
#pragma once

#include <dowse.h>

#include "process/threads.h"

/** @thread is busy. Only DOWSE_POOL_ALLOCATED needs @block to have a site. */
void process_pools_serve(struct process_thread *thread, enum dowse_request request,
                         struct live_block block);

/** Whether a pool has ever told of a block. */
extern __attribute__((visibility("hidden"))) bool process_pools_are_told;

/** @bytes are about to be freed or unmapped, and so are the blocks that a pool has left in them.
 *  @thread is busy. */
void process_pools_forget(const struct process_thread *thread, struct range bytes);

/** Counts what the child has inherited. */
void process_pools_after_fork(void);
