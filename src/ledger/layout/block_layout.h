/* The table of live blocks, which lies in the program's private memory. Freestanding.
 *
 * Each 64 MB of address space has a leaf, and a block's address gives its entry there, so that
 * threads need no lock: the allocator never gives one address to two of them. A leaf has levels of
 * coarser and coarser granules. A block goes to the coarsest level whose granule it fills, so two
 * blocks never meet in an entry, and a run of like blocks costs 8 to 32 bytes for each. */
#pragma once

#include "ledger/layout/layout.h"

enum {
    BLOCK_LEAF_SHIFT = 26,
    BLOCK_ADDRESS_BITS = 47,
    /* Granules of 8, 32, 128, 512 and 2,048 bytes. */
    BLOCK_LEVEL_COUNT = 5,
    /* Here an entry has a second word, which holds the size. */
    BLOCK_LARGE_LEVEL = BLOCK_LEVEL_COUNT - 1,
    BLOCK_PAGE_WORDS = 512,
};

struct live_block {
    uint64_t address, size_bytes;
    uint32_t site, stamp;
};

static inline unsigned block_granule_shift(unsigned level)
{
    return 3 + 2 * level;
}

/** @extent_bytes is a distance from the block's start within which no other block can start. */
static inline unsigned block_level_for(uint64_t extent_bytes)
{
    unsigned level = (60 - __builtin_clzll(extent_bytes | 8)) / 2;
    return level < BLOCK_LARGE_LEVEL ? level : BLOCK_LARGE_LEVEL;
}

/* The levels lie coarsest first, so that a leaf for glibc, whose blocks are 32 bytes apart at the
 * least, can leave out level 0. Each ends at twice its own length. */

static inline uint64_t block_level_words(unsigned level)
{
    return (uint64_t)1 << (BLOCK_LEAF_SHIFT - block_granule_shift(level) +
                           (level == BLOCK_LARGE_LEVEL));
}

static inline uint64_t block_level_start(unsigned level)
{
    return block_level_words(level);
}

static inline uint64_t block_word_index(unsigned level, uint64_t address)
{
    uint64_t granule = (address & ((1U << BLOCK_LEAF_SHIFT) - 1)) >> block_granule_shift(level);
    return block_level_start(level) + (granule << (level == BLOCK_LARGE_LEVEL));
}

/** Overlays the words before the first level. */
struct block_leaf {
    struct block_leaf *older;
    uint64_t base_address;
    /* For each page of words: whether an entry was ever written there. */
    uint8_t touched[(2U << (BLOCK_LEAF_SHIFT - 3)) / BLOCK_PAGE_WORDS];
};

/* From its low bits up, an entry has: the site, which is never 0; the stamp; and 20 bits that hold
 * the address within the granule and, below the large level, the size above that. */

enum {
    BLOCK_PLACE_SHIFT = LEDGER_SITE_BITS + LEDGER_STAMP_BITS
};

static inline uint64_t block_entry_pack(unsigned level, const struct live_block *block)
{
    unsigned shift = block_granule_shift(level);
    uint64_t place = block->size_bytes << shift | (block->address & ((1U << shift) - 1));
    return place << BLOCK_PLACE_SHIFT | (uint64_t)block->stamp << LEDGER_SITE_BITS | block->site;
}

/** @address is any address in the granule of the entry, which is not 0. */
static inline struct live_block block_entry_unpack(unsigned level, const uint64_t *entry,
                                                   uint64_t address)
{
    unsigned shift = block_granule_shift(level);
    uint64_t place = entry[0] >> BLOCK_PLACE_SHIFT, mask = (1U << shift) - 1;
    return (struct live_block){
        .address = (address & ~mask) | (place & mask),
        .size_bytes = level == BLOCK_LARGE_LEVEL ? entry[1] : place >> shift,
        .site = entry[0] & ((1U << LEDGER_SITE_BITS) - 1),
        .stamp = (entry[0] >> LEDGER_SITE_BITS) & ((1U << LEDGER_STAMP_BITS) - 1),
    };
}

/** Unpacks the blocks of one page of a leaf's words into @out, by address. Returns the count. */
static inline size_t block_page_unpack(uint64_t base_address, uint64_t page, const uint64_t *words,
                                       struct live_block out[BLOCK_PAGE_WORDS])
{
    uint64_t first = page * BLOCK_PAGE_WORDS;
    unsigned level = 0;
    while (level < BLOCK_LARGE_LEVEL && first < block_level_start(level))
        level++;
    unsigned wide = level == BLOCK_LARGE_LEVEL;
    size_t count = 0;
    for (size_t i = 0; i < BLOCK_PAGE_WORDS; i += 1 + wide) {
        uint64_t granule = (first + i - block_level_start(level)) >> wide;
        if (words[i])
            out[count++] = block_entry_unpack(
                level, &words[i], base_address + (granule << block_granule_shift(level)));
    }
    return count;
}
