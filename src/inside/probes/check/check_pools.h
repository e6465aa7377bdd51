/* For `check`: the blocks of the program's own allocators, as client requests describe them. All of
 * this needs the engine's lock. A pool is known by an address; 0 is for blocks outside every pool.
 */
#pragma once

#include "engine/thread.h"
#include "probes/check/quarantine.h"

/** A pool that @zeroes its blocks gives them out defined. */
void check_pools_create(uint64_t pool, uint64_t red_zone_bytes, bool zeroes);
bool check_pools_zeroes(uint64_t pool);
bool check_pools_exists(uint64_t pool);
void check_pools_rename(uint64_t pool, uint64_t name);

/** Frees the pool's blocks that start outside @kept. With an empty range, the pool ends too. */
void check_pools_trim(struct engine_thread *thread, uint64_t pool, struct range kept);

/** @red_zone_bytes is for a block outside every pool. */
void check_pools_allocate(struct engine_thread *thread, uint64_t pool, struct range bytes,
                          uint64_t red_zone_bytes);

/** False if there is no such block. One that only changes its size or place keeps its bytes, and
 *  for any other this @forbids them. */
bool check_pools_free(struct engine_thread *thread, uint64_t pool, uint64_t address, bool forbids);

/** Visits the live blocks, which have no releaser, and then the freed ones. */
void check_pools_each(void (*visit)(void *context, const struct freed_block *block), void *context);
