/* The mirror, in which `check` keeps a byte for each of the program's: 0 if it is defined, and
 * otherwise its undefined bits or one of two codes. Freestanding. */
#pragma once

#include "base/macros.h"

enum {
    /* No layout of the kernel's uses two regions that differ only in this bit. */
    MIRROR_BIT = 43,
    /* At a power of two from the data, the mirror would fight with it for the first-level cache. */
    MIRROR_SKEW = 0x800,
    /* The mirror is mapped in grains. Where it is not, all is defined or nothing was touched. */
    MIRROR_GRAIN_SHIFT = 21,
    MIRROR_GRAIN_BYTES = 1 << MIRROR_GRAIN_SHIFT,
    MIRROR_ADDRESS_BITS = 47,
};

enum mirror_code {
    /* Wholly undefined, and not written since its block or frame was made; or forbidden. */
    MIRROR_FRESH = 0xa5,
    /* Defined. As a whole word it marks a return address, and so the border between two frames. */
    MIRROR_RETURN = 0x5a,
};

/** A bit for each grain, by the address of the grain itself. */
struct mirror_grains {
    uint8_t mapped[(UINT64_C(1) << (MIRROR_ADDRESS_BITS - MIRROR_GRAIN_SHIFT)) / 8];
};

static inline uint64_t mirror_address(uint64_t address)
{
    return (address + MIRROR_SKEW) ^ UINT64_C(1) << MIRROR_BIT;
}

/** The reverse. */
static inline uint64_t mirror_original(uint64_t mirrored)
{
    return (mirrored ^ UINT64_C(1) << MIRROR_BIT) - MIRROR_SKEW;
}
