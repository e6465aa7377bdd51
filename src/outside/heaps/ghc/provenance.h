/* The source locations that -finfo-table-map gives info tables. They are ordinary data, one node
 * for each module, and survive stripping. */
#pragma once

#include "heaps/ghc/memory.h"

struct provenance_entry {
    uint64_t address, strings;
    uint32_t module; /* an offset in the strings */
};

DEFINE_VECTOR(provenance_entry_vector, struct provenance_entry)

struct ghc_provenance {
    const struct ghc_memory *memory;
    struct provenance_entry_vector entries;
    struct map by_info;
    bool has_compressed; /* nodes, which dowse passes over */
};

/** Indexes the entries of those info tables that @memory has decoded so far. */
void ghc_provenance_init(struct ghc_provenance *provenance, const struct ghc_memory *memory);
void ghc_provenance_deinit(struct ghc_provenance *provenance);

/** Each is empty if unknown. */
struct info_origin {
    char binding[512]; /* "Main.recordHit" */
    char table[256];   /* "sat_s1Hc_info" */
    char src[1024];    /* "FILE:LINE" */
};

void ghc_provenance_find(const struct ghc_provenance *provenance, uint64_t info,
                         struct info_origin *out);
