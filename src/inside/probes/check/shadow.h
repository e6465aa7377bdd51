/* For `check`: a bit for each byte of the address space, set where the program must not go.
 *
 * Only the shadow of memory that has ever been forbidden is open, which means writable. An inline
 * test reads zeros elsewhere, or whatever the program has mapped there: see struct space_plan. */
#pragma once

#include "probes/heap/slots.h"

enum {
    /* The shadow of an address is at (address >> 3) + SHADOW_OFFSET. That of the lowest 4 GB lies
     * well above a non-PIE executable, and ends below 2 GB, where a JVM may start its heap. */
    SHADOW_OFFSET = 0x5fe00000,
    SHADOW_ADDRESS_BITS = 47,
};

typedef uint64_t shadow_word __attribute__((aligned(1), may_alias));

/** Set once the program has itself forbidden memory outside the heap. */
extern bool shadow_covers_all;

static inline uint8_t *shadow_of(uint64_t address)
{
    return (uint8_t *)((address >> 3) + SHADOW_OFFSET);
}

/** Returns where the heap's shadow lies. */
struct range shadow_init(void);

/** Under the lock of the slots: opens the shadow of @range. Returns what space_map does. */
long shadow_open(struct range range);

/** For a range whose shadow is open, as that of all small slots is. Only one thread may change the
 *  bits of any 8 bytes at a time. */
void shadow_set(struct range range, bool is_forbidden);

/** The same for any range. What cannot be forbidden is noted as unchecked. */
void shadow_mark(struct range range, bool is_forbidden);

/** The first forbidden byte, or @range.end. */
uint64_t shadow_find(struct range range);

/** For whole pages within 2 MB that are aligned to that. */
bool shadow_forbids_all(struct range pages);

static inline bool shadow_allows(uint64_t start, uint64_t bytes)
{
    return shadow_find(range_at(start, bytes)) == start + bytes;
}

/** The same without a call, but false wherever it would have to look far. */
__attribute__((always_inline)) static inline bool shadow_allows_at_a_glance(uint64_t start,
                                                                            uint64_t bytes)
{
    enum {
        STEP_BYTES = 56, /* that a word of the shadow covers from any address */
        MOST_BYTES = 2048
    };
    if (!slots_contain(start))
        return !shadow_covers_all;
    for (; unlikely(bytes > STEP_BYTES); start += STEP_BYTES, bytes -= STEP_BYTES)
        if (bytes > MOST_BYTES || *(const shadow_word *)shadow_of(start) >> start % 8 << 8)
            return false;
    return !(*(const shadow_word *)shadow_of(start) >> start % 8 & ((UINT64_C(1) << bytes) - 1));
}
