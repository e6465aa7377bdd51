/* Splits the resident memory of a tracked process by what it is used for. */
#pragma once

#include "ledger/reader/reader.h"
#include "recording/recording.h"
#include "target/target.h"

/** With the sites as the ledger numbers them. Zeroed, it knows nothing. */
struct resident_findings {
    struct resident split;
    uint64_t *mapped_by_site; /* the resident bytes of each site's mappings; released with free() */
};

/** Leaves @out zeroed if the process cannot be read. It may be running. */
void resident_find(struct target *target, const struct ledger_copy *ledger,
                   struct resident_findings *out);

/** @sites is the result of profile_import for @ledger. */
void resident_import(struct recording *recording, const struct resident_findings *findings,
                     const struct ledger_copy *ledger, const uint32_t *sites);
