/* The heap of a process under the tracker: its objects are those in the table of live blocks. */
#pragma once

#include "heaps/heap.h"
#include "ledger/reader.h"

/** Fills the graph's objects, and adds the allocator's and the tracker's memory to `not_roots`.
 *  @ledger was copied while the target was stopped. */
struct error *tracked_heap_read(struct heap *heap, const struct ledger_copy *ledger);
