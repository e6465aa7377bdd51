/* What a process's resident memory was made of, at its end or when it was asked. */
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
};
