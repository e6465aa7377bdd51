/* Charges blocks to the course: the allocator's, and those that the program describes itself. */
#pragma once

#include "probes/heap/allocator.h"

extern const struct allocator_client massif_blocks_client;

/* For MALLOCLIKE_BLOCK and FREELIKE_BLOCK. The thread holds no lock. */

void massif_blocks_add_own(struct engine_thread *thread, struct range bytes);
void massif_blocks_remove_own(struct engine_thread *thread, uint64_t address);
