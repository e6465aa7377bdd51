/* What a process's resident memory was made of, at its end, when it was asked or in a snapshot. */
#pragma once

#include "base/macros.h"

enum resident_part {
    RESIDENT_LIVE,     /* the requested bytes of live blocks */
    RESIDENT_OVERHEAD, /* their headers and padding; 0 unless the allocator is glibc's */
    RESIDENT_FREE,     /* the rest of the allocator's memory */
    RESIDENT_MAPPINGS, /* anonymous memory that the program mapped by itself */
    RESIDENT_GHC,
    RESIDENT_STACKS,
    RESIDENT_FILES,
    RESIDENT_DOWSE,
    RESIDENT_OTHER, /* zero-filled data of modules, and what bypassed the C library */
    RESIDENT_PART_COUNT
};

struct resident {
    uint64_t kernel_bytes; /* the kernel's figure; 0 if nothing here is known */
    uint64_t parts[RESIDENT_PART_COUNT];
    uint64_t trapped_bytes; /* of RESIDENT_FREE: what lies between live blocks */
    /* The site whose blocks have the most of that just below them, if there is any. */
    uint32_t trapping_site;

    /* Only of a snapshot. */
    uint64_t trapping_size;  /* in place of the site, if the process was not tracked */
    uint64_t ghc_live_bytes; /* of RESIDENT_GHC: the closures */
    /* Of the same: the free space beside pinned objects, in their blocks and their megablocks. */
    uint64_t ghc_trapped_bytes;
    bool is_estimate; /* from a core, by the pages that are not all zeros */
};
