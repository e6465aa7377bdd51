/* Finds uses of the part of a stack that lies below rsp and its red zone. */
#pragma once

#include "engine/code/ops.h"
#include "probes/bounds/bounds.h"

/** Makes the mirror of a frame fresh as it returns, so that its next use raises an alarm; and
 * checks an instruction that has raised one. */
void dead_add_code(struct ops *ops, const struct block_plan *plan, unsigned index);

/** A quick test, with rsp at @sp. */
static inline bool dead_may_be(struct engine_thread *thread, uint64_t address, uint64_t sp)
{
    struct range used = bounds_thread(thread)->used_stack;
    return range_contains(used, sp) && address >= used.start && address < sp - RED_ZONE_BYTES;
}

/** Reports @bytes if they begin in a frame that has returned, and says so. @mistake has the access
 * and the names. */
bool dead_check(struct engine_thread *thread, struct range bytes, struct mistake mistake);
