/* Small macros for all of dowse. Freestanding. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arch/x86_64/sizes.h"

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ARRAY_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/** Marks an array of characters that needs no room for a NUL. */
#if __has_attribute(nonstring)
#define UNTERMINATED __attribute__((nonstring))
#else
#define UNTERMINATED
#endif

/** The value of an index that refers to nothing. */
#define NO_INDEX UINT32_MAX

/** `AUTO(thing_destroy) struct thing *t = ...` destroys t, unless NULL, at the end of its scope.
 *  The type's header says DEFINE_CLEANUP(thing_destroy, struct thing). */
#define AUTO(destroy) __attribute__((cleanup(destroy##_cleanup), unused))
#define DEFINE_CLEANUP(destroy, type)                                \
    static inline void destroy##_cleanup(__typeof__(type) **pointer) \
    {                                                                \
        if (*pointer)                                                \
            destroy(*pointer);                                       \
    }

/** `SCOPED(thing_deinit) struct thing t = {0}` calls thing_deinit(&t) at the end of its scope. */
#define SCOPED(deinit) __attribute__((cleanup(deinit)))

/** Moves ownership out of an AUTO pointer. */
#define TAKE(pointer)                           \
    ({                                          \
        __typeof__(pointer) taken_ = (pointer); \
        (pointer) = NULL;                       \
        taken_;                                 \
    })

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/** -1, 0 or 1, for qsort. */
static inline int compare_u64(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/** @alignment is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}

static inline uint64_t align_down(uint64_t value, uint64_t alignment)
{
    return value & ~(alignment - 1);
}

/** Spreads every bit of @value over the whole result, for hash tables. */
static inline uint64_t hash_u64(uint64_t value)
{
    __uint128_t product = (__uint128_t)value * 0x9e3779b97f4a7c15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/** The addresses from start up to, and not including, end. */
struct range {
    uint64_t start, end;
};

static inline struct range range_at(uint64_t start, uint64_t bytes)
{
    return (struct range){start, start + bytes};
}

static inline struct range pages_at(uint64_t start, uint64_t bytes)
{
    return range_at(start, align_up(bytes, PAGE_BYTES));
}

static inline uint64_t range_size(struct range range)
{
    return range.end - range.start;
}

/** What two ranges share. If that is nothing, its start is not below its end. */
static inline struct range range_common(struct range a, struct range b)
{
    return (struct range){max_u64(a.start, b.start), min_u64(a.end, b.end)};
}

static inline bool range_contains(struct range range, uint64_t address)
{
    return address - range.start < range.end - range.start;
}

/** Never faults. gcc drops the call of a function that does nothing but __builtin_prefetch. */
static inline void prefetch(const void *address)
{
    __asm__ volatile("prefetcht0 (%0)" : : "r"(address));
}
