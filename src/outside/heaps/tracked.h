/* The heap of a process under the tracker: its objects are those in the table of live blocks. */
#pragma once

#include "heaps/heap.h"
#include "ledger/reader/reader.h"

DEFINE_VECTOR(direct_mapping_vector, struct direct_mapping)

/** Whose the memory outside the blocks is. */
struct tracked_places {
    struct range_vector dowse, allocator;  /* sets, as in base/ranges.h */
    struct direct_mapping_vector mappings; /* the program's own, by address */
};

/** Fills the graph's objects and @places, which starts zeroed, and adds the allocator's and the
 *  tracker's memory to `not_roots`. @ledger was copied while the target was stopped. */
struct error *tracked_heap_read(struct heap *heap, const struct ledger_copy *ledger,
                                struct tracked_places *places);

/** Fills the graph's objects from the table whose newest leaf is noted at @leaves_address. False if
 *  that is damaged. */
bool tracked_read_table(struct heap *heap, const struct ledger_copy *ledger,
                        uint64_t leaves_address);

/** Makes the empty @out the set of dowse's own memory. False if the list of that is damaged. */
bool tracked_find_own_memory(const struct target *target, const struct ledger_layout *layout,
                             struct range_vector *out);

void tracked_places_deinit(struct tracked_places *places);

/** Whether the mapping is one of the files in a run's folder. */
bool tracked_is_ledger(const struct target_mapping *mapping);
