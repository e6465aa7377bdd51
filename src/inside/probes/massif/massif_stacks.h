/* Charges each thread's stack to the course. Translated code tells of a move of rsp only if that
 * may follow a peak, or if a moment is due. */
#pragma once

#include "probes/massif/massif.h"

/* These serve as members of `struct probe`. */

void massif_stacks_moved(struct ops *ops, const struct block_plan *plan, unsigned index);
void massif_stacks_registers_written(struct engine_thread *thread,
                                     const struct register_write *write);
