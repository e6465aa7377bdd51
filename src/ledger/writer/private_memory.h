/* Memory for dowse's own data inside the watched program, apart from the program's allocator.
 * Lock-free, and safe in a signal handler. */
#pragma once

#include "base/map.h"
#include "ledger/layout/layout.h"

enum {
    PRIVATE_FILL_BYTES = 64 << 10
};

/** The newest area. dowse reads the list from outside, to leave these out of the roots. */
extern struct private_area *_Atomic private_areas;

/** Set where a fault on private memory leads to private_fill, so that all large tables can be
 *  sparse. */
extern bool private_serves_faults;

/** Zeroed whole pages, or NULL. Untouched ones cost nothing. */
void *private_allocate(size_t bytes);

/** The same where the kernel chooses, which is beside the libraries. It is never sparse. */
void *private_allocate_near(size_t bytes, size_t alignment);

/** The same, but under a tight limit only the first PRIVATE_FILL_BYTES are mapped. */
void *private_allocate_sparse(size_t bytes);

/** Maps what is missing of some bytes of private memory. False if there is no room. */
bool private_fill(void *memory, size_t bytes);

bool private_contains(uint64_t address);

/** Addresses for dowse alone, where no program has a reason to map anything; or 0. */
uint64_t private_take_addresses(uint64_t bytes);
struct range private_taken_addresses(void);

/** Gives the pages back to the kernel. They read as zeros afterwards. */
void private_discard(void *memory, size_t bytes);

/** Stores a key that is not in @map yet. False if there is no memory. */
bool private_map_add(struct map *map, uint64_t key, uint32_t subkey, uint32_t value);
void private_map_clear(struct map *map);

/** Call before the program gets a limit on its memory. To map something and to raise the kernel's
 *  limit by as much are two steps, between which another thread would find the limit wrong. So this
 *  maps addresses ahead, once, and to use them later changes nothing that the kernel counts. */
void private_reserve(void);
struct range private_reserved_addresses(void);

/** Whole pages of zeros from that reserve, or 0 if it has none. They do not count as data. */
uint64_t private_take_reserved(size_t bytes);
