/* Data misses by the heap blocks that they fall in, within the file of cost_layout.h. */
#pragma once

#include "ledger/layout/cost_layout.h"

/** What a record of the kind COST_ALLOCATION has in place of lengths. Its frame is a caller's. */
struct allocation_node {
    uint32_t caller; /* the slot of an earlier such record, or 0 */
    uint16_t allocator;
    uint16_t is_cut; /* it has callers that are left out */
};

/** The slot of such a record, if its call is the one that allocates. */
struct allocation_totals {
    uint64_t blocks, bytes;
};

/** One thread's misses at one offset of a site's small blocks, or by one instruction in its large
 *  ones. An instruction mostly keeps to one field of an array's elements, and the stride shows
 * that.
 */
struct miss_row {
    uint32_t site, key; /* a slot; and the offset, or a slot that stands for the instruction */
    uint64_t least_offset, most_offset;
    uint64_t stride; /* any two of its offsets differ by a multiple of this */
    uint64_t counts[DATA_MISS_COUNT];
};

enum {
    MISS_SMALL_BLOCK_BYTES = 1024,
    MISS_ROWS_START = COST_SIMULATED_EDGES_END, /* in an area, which has `miss_row_count` */
    MISS_ROWS_MAX = (COST_SIMULATED_AREA_BYTES - MISS_ROWS_START) / sizeof(struct miss_row),
};
