/* Writes the table of live blocks that block_layout.h describes. Any thread may add or take any
 * block that the allocator has given to it alone. */
#pragma once

#include "ledger/layout/block_layout.h"

struct block_table {
    struct block_leaf *_Atomic *leaves; /* by address */
    struct block_leaf *_Atomic newest;
    unsigned finest_level;          /* that a search looks at; it may be lowered at any time */
    _Atomic uint32_t touched_pages; /* of all leaves; threads that race may count one twice */
    struct range dense;             /* addresses whose leaves are worth huge pages */
};

/** Blocks will lie at least @least_extent_bytes apart. False if there is no memory. Threads may
 * race to do this to a zeroed table. */
bool block_table_init(struct block_table *table, uint64_t least_extent_bytes);

uint64_t *block_table_entry_slow(struct block_table *table, unsigned level, uint64_t address);

/** The entry for a block, or NULL if nothing was ever put on its page. */
static inline uint64_t *block_table_find(const struct block_table *table, unsigned level,
                                         uint64_t address)
{
    if (unlikely(address >> BLOCK_ADDRESS_BITS))
        return NULL;
    struct block_leaf *leaf =
        atomic_load_explicit(&table->leaves[address >> BLOCK_LEAF_SHIFT], memory_order_acquire);
    uint64_t word = block_word_index(level, address);
    return likely(leaf && leaf->touched[word / BLOCK_PAGE_WORDS]) ? (uint64_t *)leaf + word : NULL;
}

static inline void block_table_prefetch_level(const struct block_table *table, unsigned level,
                                              uint64_t address)
{
    uint64_t slot = address % (UINT64_C(1) << BLOCK_ADDRESS_BITS) >> BLOCK_LEAF_SHIFT;
    uintptr_t leaf = (uintptr_t)atomic_load_explicit(&table->leaves[slot], memory_order_relaxed);
    prefetch((void *)(leaf + 8 * block_word_index(level, address)));
}

/** Starts to fetch the entries that a small block may have, while its size is still unknown. */
static inline void block_table_prefetch(const struct block_table *table, uint64_t address)
{
    block_table_prefetch_level(table, 1, address);
    block_table_prefetch_level(table, 2, address);
}

/** The entry for a block, ready to be written, or NULL if there is no memory. */
static inline uint64_t *block_table_entry(struct block_table *table, unsigned level,
                                          uint64_t address)
{
    uint64_t *entry = block_table_find(table, level, address);
    return likely(entry) ? entry : block_table_entry_slow(table, level, address);
}

static inline void block_entry_store(uint64_t *entry, unsigned level,
                                     const struct live_block *block)
{
    if (unlikely(level == BLOCK_LARGE_LEVEL))
        entry[1] = block->size_bytes;
    entry[0] = block_entry_pack(level, block);
}

/** Removes the block at @address from one level. False if it is not there. */
static inline bool block_table_take_from(struct block_table *table, unsigned level,
                                         uint64_t address, struct live_block *out)
{
    uint64_t *entry = block_table_find(table, level, address);
    if (unlikely(!entry))
        return false;
    /* On a wrong level this may be another thread's entry, so it is read only once. */
    uint64_t copy[2] = {__atomic_load_n(entry, __ATOMIC_RELAXED)};
    if (unlikely(level == BLOCK_LARGE_LEVEL))
        copy[1] = entry[1];
    *out = block_entry_unpack(level, copy, address);
    if (unlikely(!copy[0] || out->address != address))
        return false;
    *entry = 0;
    return true;
}

/** Removes the block at @address from whichever level has it. False if none does. */
bool block_table_take(struct block_table *table, uint64_t address, struct live_block *out);

typedef void block_visitor(void *context, const struct live_block *block);

/** Calls @visit for each block that starts within @range. */
void block_table_each_within(struct block_table *table, struct range range, block_visitor *visit,
                             void *context);

/** The same, and removes them. */
void block_table_take_all(struct block_table *table, struct range range, block_visitor *visit,
                          void *context);

/** Frees the memory of the leaves that start within @bases, and so forgets their blocks. */
void block_table_discard(struct block_table *table, struct range bases);

/** Calls @visit for every block. No other thread may be running. */
void block_table_each(const struct block_table *table,
                      void (*visit)(const struct live_block *block));
