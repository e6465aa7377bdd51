/* Which blocks belong to which of mimalloc's separate heaps, so that mi_heap_destroy can free them.
 * A block is a member until its address is used again. Any thread may call these. */
#pragma once

#include "base/macros.h"

/** False until a heap has had a block. */
extern bool private_heaps_exist;

/** A new block at @address belongs to @heap, or with 0 to none. */
void private_heaps_join(uint64_t heap, uint64_t address);

/** False if the block at @address is known to be another heap's. */
bool private_heaps_may_have(uint64_t heap, uint64_t address);

/** Removes one member of @heap, which may have been freed since, and returns it; or else 0. */
uint64_t private_heaps_take(uint64_t heap);

/** The tracker and the engine each define these. No fork may come in between. */
void private_heaps_lock(void);
void private_heaps_unlock(void);
