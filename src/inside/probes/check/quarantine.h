/* For `check`: freed blocks wait here, oldest first, before their slots are used again. */
#pragma once

#include "probes/heap/allocator.h"

struct freed_block {
    uint64_t address, size_bytes;
    uint32_t site, freed_site;
    const char *releaser;
};

/** One thread's way in. A zeroed one is empty. */
struct quarantine_door {
    struct quarantine_batch *open;
};

/** A block stays until so many more bytes have been freed. Large blocks have a queue of their own,
 *  so that one of them cannot push out all the small ones. */
extern uint64_t quarantine_bytes;

/** Whether any block has left, so that a slot without a block may once have had one. */
extern bool quarantine_has_released;

void quarantine_add(struct quarantine_door *door, const struct heap_block *block,
                    const char *releaser);

/** Visits every block, under the lock of the slots. */
void quarantine_each(void (*visit)(void *context, const struct freed_block *block), void *context);
