/* Clears memory without making any more of it resident. */
#pragma once

#include "base/macros.h"

/** Zeroes the parts of @range, a block's bytes, that an earlier owner may have written to. */
void resident_clear(struct range range);

/** Just after that call, whose dead frames may hold the block's address, and so hide a leak. A
 *  function that makes calls keeps nothing below its stack pointer. */
__attribute__((always_inline)) static inline void resident_wipe_frames(void)
{
    uint64_t words = 64;
    __asm__ volatile("lea -512(%%rsp), %%rdi; rep stosq" : "+c"(words) : "a"(0L) : "rdi", "memory");
}
