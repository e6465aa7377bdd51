/* Which blocks belong to which of mimalloc's heaps, since a program may free a whole heap at once.
 * A heap is known by its address. These take the engine's lock. */
#pragma once

#include "base/macros.h"

/** Whether any block has joined a heap. Until then, blocks of no heap need not be told of. */
extern bool private_heaps_exist;

/** A block has been allocated at @address, in @heap or with 0 in none. */
void private_heaps_join(uint64_t heap, uint64_t address);

/** False if the block is known to be another heap's. */
bool private_heaps_may_have(uint64_t heap, uint64_t address);

/** Takes out one of the blocks of @heap, which may have been freed since. 0 if none is left. */
uint64_t private_heaps_take(uint64_t heap);
