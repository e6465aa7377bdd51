/* Memory for dowse's own data inside the watched program, apart from the program's allocator.
 * Lock-free, and safe in a signal handler. */
#pragma once

#include "base/map.h"
#include "ledger/layout/layout.h"

/** The newest area. dowse reads the list from outside, to leave these out of the roots. */
extern struct private_area *_Atomic private_areas;

/** Zeroed whole pages, or NULL. Untouched ones cost nothing. */
void *private_allocate(size_t bytes);

/** Gives the pages back to the kernel. They read as zeros afterwards. */
void private_discard(void *memory, size_t bytes);

/** Stores a key that is not in @map yet. False if there is no memory. */
bool private_map_add(struct map *map, uint64_t key, uint32_t subkey, uint32_t value);
void private_map_clear(struct map *map);
