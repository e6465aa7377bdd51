/* Under `attach`: the blocks that glibc's malloc gave out before the tracker was there. */
#pragma once

#include "heaps/heap.h"
#include "ledger/layout/layout.h"

/** In place of a function, in the one frame of their site. */
#define EARLIER_BLOCKS_NAME "(before attach)"

/** In a sample, most blocks that the table lacks are not earlier ones. */
static inline bool earlier_blocks_exist(const struct ledger_header *header)
{
    return header->layout.phase_address && header->layout.libc.end && !header->sample_bytes;
}

/** Adds to the graph, which has the tracked blocks, each other chunk that is in use. It has its
 *  usable size, LEDGER_EARLIER_SITE and the first stamp. */
struct error *earlier_blocks_join(struct heap *heap);
