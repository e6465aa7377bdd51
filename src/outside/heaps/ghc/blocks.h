/* GHC's block allocator. It hands out blocks in groups, each described by its first. */
#pragma once

#include "target/target.h"
#include "unwind/ghc_frame.h"

/** The megablocks of the target's GHC heap. Empty if it has none. This is cheap. */
struct range ghc_find_heap(const struct target *target);

/** The same, without a look at the set of addresses @others. */
struct range ghc_find_heap_beside(const struct target *target, const struct range_vector *others);

/** One group of blocks of a compact region. */
struct compact_part {
    struct range range;
    uint64_t owner; /* the closure that stands for the region */
};

DEFINE_VECTOR(compact_part_vector, struct compact_part)

/** Each list is in order of address. */
struct ghc_blocks {
    uint64_t generations; /* the address of the youngest, or 0 if no block is in it */
    struct compact_part_vector compact;
    struct range_vector pinned; /* blocks that small pinned objects share */
    struct range_vector gaps;   /* free blocks, in megablocks that pinned objects keep in use */
    struct range_vector unused; /* megablocks, less their descriptors */
};

void ghc_blocks_read(struct ghc_blocks *blocks, const struct target *target, struct range heap);
void ghc_blocks_deinit(struct ghc_blocks *blocks);

/** Appends the memory of the target that GHC has written and no longer uses, as a set. After a
 * major collection that is half of the heap. */
void ghc_list_unused(const struct target *target, struct range_vector *out);

/** The closure of the compact region that holds @address, or else @address. */
uint64_t ghc_blocks_owner(const struct ghc_blocks *blocks, uint64_t address);
