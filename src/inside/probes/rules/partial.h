/* Numbers of which some bits are undefined. */
#pragma once

#include "base/macros.h"

/** The undefined bits of `value` are whatever the program happens to have. Both members are zero
 *  above the number's width. */
struct partial {
    uint64_t value, undefined;
};

static inline uint64_t ones_in_bits(unsigned bits)
{
    return bits >= 64 ? UINT64_MAX : (UINT64_C(1) << bits) - 1;
}

static inline uint64_t ones_in_bytes(unsigned bytes)
{
    return ones_in_bits(8 * bytes);
}

static inline uint64_t ones_if(bool condition)
{
    return condition ? UINT64_MAX : 0;
}

/** The highest set bit of @word and all below it. */
static inline uint64_t ones_from_highest(uint64_t word)
{
    return word ? UINT64_MAX >> __builtin_clzll(word) : 0;
}

static inline uint64_t sign_bit(unsigned bytes)
{
    return UINT64_C(1) << (8 * bytes - 1);
}

static inline int64_t with_sign(uint64_t word, unsigned bytes)
{
    return (int64_t)(word << (64 - 8 * bytes)) >> (64 - 8 * bytes);
}

/** The least that it can be, which is also its bits that are certainly set. */
static inline uint64_t partial_least(struct partial number)
{
    return number.value & ~number.undefined;
}

/** The most that it can be, which is also its bits that may be set. */
static inline uint64_t partial_most(struct partial number)
{
    return number.value | number.undefined;
}

/** Flipping the sign bit puts signed numbers in the order of unsigned ones. */
static inline struct partial partial_flip(struct partial number, uint64_t bits)
{
    return (struct partial){number.value ^ bits, number.undefined};
}

static inline struct partial partial_and(struct partial a, struct partial b)
{
    return (struct partial){a.value & b.value,
                            (a.undefined | b.undefined) & partial_most(a) & partial_most(b)};
}

static inline struct partial partial_or(struct partial a, struct partial b)
{
    return (struct partial){a.value | b.value,
                            (a.undefined | b.undefined) & ~partial_least(a) & ~partial_least(b)};
}

static inline struct partial partial_xor(struct partial a, struct partial b)
{
    return (struct partial){a.value ^ b.value, a.undefined | b.undefined};
}

/** Whether it is zero, as a number of one bit. */
static inline struct partial partial_is_zero(struct partial number)
{
    return (struct partial){!number.value, number.undefined && !partial_least(number)};
}

/** The undefined bits of a number that may be either. */
static inline uint64_t partial_either(struct partial a, struct partial b)
{
    return a.undefined | b.undefined | (a.value ^ b.value);
}

/** The undefined bits of an unsigned product. None is below the lowest place that an undefined bit
 *  can reach, nor in the top that the least and the most product share. */
static inline __uint128_t partial_product(struct partial a, struct partial b)
{
    __uint128_t differences = (__uint128_t)partial_least(a) * partial_least(b) ^
                              (__uint128_t)partial_most(a) * partial_most(b);
    if (!differences)
        return 0;
    unsigned lowest = 127;
    if (a.undefined)
        lowest = __builtin_ctzll(a.undefined) + __builtin_ctzll(partial_most(b));
    if (b.undefined)
        lowest = min_u64(lowest, __builtin_ctzll(b.undefined) + __builtin_ctzll(partial_most(a)));
    __uint128_t reach = (__uint128_t)ones_from_highest(differences >> 64) << 64 |
                        (differences >> 64 ? UINT64_MAX : ones_from_highest(differences));
    return reach >> lowest << lowest;
}

enum shift_kind {
    SHIFT_LEFT,
    SHIFT_RIGHT,
    SHIFT_SIGNED,
    SHIFT_AROUND_LEFT,
    SHIFT_AROUND_RIGHT,
    SHIFT_DOUBLE_LEFT,
    SHIFT_DOUBLE_RIGHT,
};

/** Moves a value, or its undefined bits. A double shift brings in the bits of @fill. It and a
 *  rotation take @count modulo the width, and the others take all of it. */
static inline uint64_t shift_bits(enum shift_kind kind, uint64_t word, uint64_t fill,
                                  uint64_t count, unsigned bytes)
{
    unsigned bits = 8 * bytes, turn = count & (bits - 1);
    uint64_t all = ones_in_bits(bits);
    if (kind == SHIFT_AROUND_LEFT || kind == SHIFT_AROUND_RIGHT)
        fill = word;
    switch (kind) {
    case SHIFT_LEFT:
        return count < bits ? word << count & all : 0;
    case SHIFT_RIGHT:
        return count < bits ? word >> count : 0;
    case SHIFT_SIGNED:
        return with_sign(word, bytes) >> min_u64(count, 63) & all;
    case SHIFT_AROUND_LEFT:
    case SHIFT_DOUBLE_LEFT:
        return turn ? (word << turn | fill >> (bits - turn)) & all : word;
    default:
        return turn ? (word >> turn | fill << (bits - turn)) & all : word;
    }
}
