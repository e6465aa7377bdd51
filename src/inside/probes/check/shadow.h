/* For `check`: a bit for each byte of the address space, set where the program must not go. */
#pragma once

#include "probes/heap/slots.h"

enum {
    SHADOW_BIT = 45, /* the shadow of an address is at (address >> 3) | 1 << SHADOW_BIT */
    SHADOW_ADDRESS_BITS = 47,
};

#define SHADOW_RANGE \
    ((struct range){UINT64_C(1) << SHADOW_BIT, (UINT64_C(3) << SHADOW_BIT) / 2 + PAGE_BYTES})

typedef uint64_t shadow_word __attribute__((aligned(1), may_alias));

/** Set once the program has itself forbidden memory outside the heap. */
extern bool shadow_covers_all;

static inline uint8_t *shadow_of(uint64_t address)
{
    return (uint8_t *)(address >> 3 | UINT64_C(1) << SHADOW_BIT);
}

/** Only one thread may change the bits of any 8 bytes at a time. */
void shadow_set(struct range range, bool is_forbidden);

/** The first forbidden byte, or @range.end. */
uint64_t shadow_find(struct range range);

__attribute__((always_inline)) static inline bool shadow_allows(uint64_t start, uint64_t bytes)
{
    if (!slots_contain(start))
        return !shadow_covers_all ||
               shadow_find((struct range){start, start + bytes}) == start + bytes;
    if (likely(bytes <= 56))
        return !(*(const shadow_word *)shadow_of(start) >> start % 8 &
                 ((UINT64_C(1) << bytes) - 1));
    uint64_t end = start + min_u64(bytes, SLOTS_BYTES);
    return shadow_find((struct range){start, end}) == end;
}
