/* A set of small numbers, a bit each, which stays in the cache where bytes would not. */
#pragma once

#include "base/memory.h"

/** An empty set for the numbers below @count, released with free(). */
static inline uint64_t *bits_create(size_t count)
{
    return NEW_ARRAY(uint64_t, count / 64 + 1);
}

static inline bool bits_has(const uint64_t *bits, size_t number)
{
    return bits[number / 64] >> (number % 64) & 1;
}

static inline void bits_add(uint64_t *bits, size_t number)
{
    bits[number / 64] |= UINT64_C(1) << (number % 64);
}

static inline void bits_remove(uint64_t *bits, size_t number)
{
    bits[number / 64] &= ~(UINT64_C(1) << number % 64);
}
