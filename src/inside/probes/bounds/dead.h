/* Finds uses of the part of a stack that lies below rsp and its red zone. */
#pragma once

#include "engine/code/ops.h"
#include "probes/bounds/bounds.h"
#include "probes/bounds/outlines.h"

/** Makes the mirror of a frame fresh as it returns, so that its next use raises an alarm; and
 * checks an instruction that has raised one. */
void dead_add_code(struct ops *ops, const struct block_plan *plan, unsigned index);

/** For a FACT_LEAVE: notes the frame if the pointer that is returned leads into it. */
void dead_add_escape_test(struct ops *ops, const struct known_fact *known);

/** A quick test, for a stack on which nothing below @live_start is in use. That is the end of the
 *  red zone, but at a call it is rsp itself. */
static inline bool dead_may_be(struct engine_thread *thread, uint64_t address, uint64_t live_start)
{
    struct range used = bounds_thread(thread)->used_stack;
    return live_start < used.end && address >= used.start && address < live_start;
}

/** Reports @bytes if they begin in a frame that has returned, and says so. @mistake has the access
 * and the names. */
bool dead_check(struct engine_thread *thread, struct range bytes, uint64_t live_start,
                struct mistake mistake);
