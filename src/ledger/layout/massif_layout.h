/* What the `massif` probe is asked for, and what it leaves in the ledger. Freestanding.
 *
 * As its process ends, the probe writes words to LEDGER_TALLIES from item 1 on: the number of
 * sites, the number of moments, the sites, and the moments. After each moment come the live bytes
 * of the first `site_count` of those sites. */
#pragma once

#include "base/macros.h"

enum {
    MASSIF_MOMENTS_MAX = 1000
};

enum massif_unit {
    MASSIF_INSTRUCTIONS,
    MASSIF_MILLISECONDS,
    MASSIF_BYTES, /* allocated and released */
};

struct massif_options {
    unsigned unit; /* an `enum massif_unit` */
    bool counts_heap, counts_stacks;
    bool counts_pages;        /* as the heap, in place of the allocator's blocks */
    bool ignores_some;        /* so each new stack needs LETTER_FRAME */
    uint32_t admin_bytes;     /* for each block */
    uint32_t room_step_bytes; /* Massif gives each block a multiple of this */
    uint32_t detailed_every, most_moments;
    double peak_margin_percent; /* by which a peak must pass the last one */
};

/** What a frame means for the allocation whose stack it is in. */
enum massif_role {
    MASSIF_UNNAMED,
    MASSIF_ALLOCATOR, /* its caller answers for it */
    MASSIF_IGNORED,
    MASSIF_COUNTED,
};

struct massif_section {
    bool needs_no_allocator;
    uint32_t role; /* dowse's answer to LETTER_FRAME */
};

enum massif_detail {
    MASSIF_TOTALS_ONLY,
    MASSIF_DETAILED,
    MASSIF_PEAK,
};

struct massif_moment {
    uint64_t time;
    uint64_t heap_bytes, extra_bytes, stack_bytes;
    uint32_t detail; /* an `enum massif_detail` */
    uint32_t site_count;
};
