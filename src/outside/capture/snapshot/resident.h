/* Splits the resident memory of a tracked process by what it is used for. */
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
 * @places and @pages, which the caller still releases. */

void resident_read_pages(const struct target *target, const struct ledger_copy *ledger,
                         struct residency *out);
void resident_split(const struct heap *heap, const struct ledger_copy *ledger,
                    struct tracked_places *places, struct residency *pages,
                    struct resident_findings *out);

/** @sites is the result of profile_import for @ledger. */
void resident_import(struct recording *recording, const struct resident_findings *findings,
                     const struct ledger_copy *ledger, const uint32_t *sites);
