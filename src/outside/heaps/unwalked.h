/* Under `attach`: the memory of an allocator whose heap dowse cannot walk. It holds older blocks,
 * whose pointers count, and freed blocks and the allocator's records, whose pointers do not. */
#pragma once

#include "heaps/heap.h"
#include "ledger/layout/layout.h"

/** Why such a heap is not wholly checked. */
#define UNWALKED_HEAP_GAP                                                                        \
    "the blocks that its allocator gave out before dowse came are unknown, and look like freed " \
    "memory. A new block that only such memory points to is called possibly lost"

static inline bool unwalked_heap_exists(const struct ledger_layout *layout)
{
    return layout->phase_address && layout->allocator.start != layout->libc.start;
}

/** After the scan. Drops the roots that are certainly the allocator's records, and makes those
 *  doubtful that may lie in its memory. */
void unwalked_grade_roots(const struct heap *heap);
