/* Counts the data misses in heap blocks by their sites, as ledger/layout/miss_layout.h describes.
 * The program's own allocator runs and is only watched, so every block is where it would be. */
#pragma once

#include "engine/load/modules.h"
#include "probes/simulation/caches.h"

/** During `module_loaded`: watches the module's allocator, if it has one. */
void block_misses_hook(struct engine_module *module);

/** For a thread that has a new area. */
void block_misses_reset(struct engine_thread *thread);

/** Counts a miss of D1, if @address is in a live block. Needs no lock. */
LEAN void block_misses_count(struct engine_thread *thread, const struct data_reference *reference,
                             uint64_t address, bool misses_last_level);
