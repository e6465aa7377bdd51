/* Finds the memory that a program has mapped for itself, and the pages of it that hold something.
 */
#pragma once

#include "heaps/heap.h"

/** Pages that follow each other within one region. */
struct mapped_run {
    struct range range;
    uint64_t gap_start; /* from here up to the run, the region has nothing in memory */
    bool is_first;      /* of its region */
};

DEFINE_VECTOR(mapped_run_vector, struct mapped_run)

/** Appends the regions, in order. They hold no block, no thread's stack and nothing of the heap's
 *  `not_roots`. In a tracked process each is the work of one call; in any other, neighbours are one
 *  region, as the kernel joins them. The heap has been scanned. */
void mapped_regions_find(const struct heap *heap, bool is_tracked, struct range_vector *out);

/** Appends the parts of @regions that the program has written, in order. A page of zeros counts
 *  only if it is in the set @resident, since a page that was merely read looks the same. With
 *  @is_exhaustive, it is known that no page outside that set holds anything else. */
void mapped_runs_find(const struct target *target, const struct range_vector *regions,
                      const struct range_vector *resident, bool is_exhaustive,
                      struct mapped_run_vector *out);
