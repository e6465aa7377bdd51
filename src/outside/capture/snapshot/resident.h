/* Splits the resident memory of a process by what it is used for. */
#pragma once

#include "heaps/tracked.h"
#include "recording/recording.h"
#include "target/residency.h"

/** With the sites as the ledger numbers them. Zeroed, it knows nothing. */
struct resident_findings {
    struct resident split;
    uint64_t *mapped_by_site; /* the resident bytes of each site's mappings; released with free() */
};

/** Leaves @out zeroed if the process cannot be read. It may be running. */
void resident_find(struct target *target, const struct ledger_copy *ledger,
                   struct resident_findings *out);

/* The same in two steps, for a caller that does tracked_heap_read between them. The second uses up
 * @places, which the caller still releases. */

void resident_read_pages(const struct target *target, const struct ledger_copy *ledger,
                         struct residency *out);
void resident_split(const struct heap *heap, const struct ledger_copy *ledger,
                    struct tracked_places *places, const struct residency *pages,
                    struct resident_findings *out);

/** For a process that is not tracked, once @heap has been scanned. @own are its own mappings,
 *  and @dowse is the memory of a tracker that takes only a sample. */
struct resident resident_split_untracked(const struct heap *heap, const struct range_vector *own,
                                         const struct range_vector *dowse,
                                         const struct residency *pages);

/** Adds to the split of @snapshot, which has its closures, how the GHC heap is used. */
void resident_measure_closures(struct snapshot *snapshot, const struct target *target,
                               const struct residency *pages);

/** @sites is the result of profile_import for @ledger. */
void resident_import(struct recording *recording, const struct resident_findings *findings,
                     const struct ledger_copy *ledger, const uint32_t *sites);
