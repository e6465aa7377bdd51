/* Makes the blocks of the program's own pools objects of the graph. Objects never overlap, so a
 * block that holds another gives way to it, as it does in Memcheck's leak check. */
#pragma once

#include "heaps/heap.h"
#include "ledger/reader/reader.h"

/** After tracked_heap_read, and before the scan. Fills the heap's `pool_memory` and `cut_objects`.
 */
struct error *pools_join_heap(struct heap *heap, const struct ledger_copy *ledger);
