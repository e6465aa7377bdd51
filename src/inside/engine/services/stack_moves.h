/* Tells a probe when an instruction moves rsp.
 *
 * The probe's `stack_moved` adds code that runs after the move, and so not at all if the
 * instruction faults. The step is the instruction's `effects.stack_step`, unless that is unknown;
 * the code then finds the old value in stack_moves_old_rsp. Moves that no instruction makes, such
 * as a signal's, come to `registers_written` instead: see services/writes.h.
 *
 * After a call or a return the thread is on its way to the target. The code may then read no
 * register of the program's but rsp, and a callout finds rip at the instruction and must leave it
 * there. */
#pragma once

#include "engine/code/ops.h"

static inline struct op_value stack_moves_old_rsp(void)
{
    return OP_THREAD_MEMBER(old_rsp);
}
