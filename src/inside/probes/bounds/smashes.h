/* Catches a write that runs from a frame's locals into its canary, its saved registers or its
 * return address. It needs only the unwind tables. */
#pragma once

#include "engine/code/ops.h"
#include "engine/probe.h"
#include "probes/check/check_errors.h"

/** Adds a test if instruction @index is a store in a loop, or by an index into a frame. */
void smashes_add_guard(struct ops *ops, const struct block_plan *plan, unsigned index);

/** For what a system call may write. @mistake has the access and the names. */
void smashes_check_buffer(struct engine_thread *thread, struct range bytes, struct mistake mistake);
