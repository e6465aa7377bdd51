/* Orders for sorting, and binary search. Freestanding. */
#pragma once

#include "base/macros.h"

/** The first index below @count for which the expression @is_before is false, or else @count. It
 *  must be true for every earlier index and for no later one, and calls the index @index:
 *
 *      size_t first = LOWER_BOUND(i, count, items[i].address < address); */
#define LOWER_BOUND(index, count, is_before)         \
    ({                                               \
        size_t low_ = 0, high_ = (count);            \
        while (low_ < high_) {                       \
            const size_t index = (low_ + high_) / 2; \
            if (is_before)                           \
                low_ = (index) + 1;                  \
            else                                     \
                high_ = (index);                     \
        }                                            \
        low_;                                        \
    })

/** The item of @vector whose range @field contains @address, or NULL. The ranges are in order. */
#define VECTOR_FIND_RANGE(vector, field, address)                                                  \
    ({                                                                                             \
        size_t at_ = LOWER_BOUND(i_, (vector)->count, (vector)->items[i_].field.end <= (address)); \
        bool has_ = at_ < (vector)->count && (vector)->items[at_].field.start <= (address);        \
        has_ ? &(vector)->items[at_] : NULL;                                                       \
    })

/** Defines a function for qsort that orders items of @type by the unsigned @field, least first. */
#define DEFINE_ORDER(name, type, field)                                                \
    static int name(const void *left, const void *right)                               \
    {                                                                                  \
        return compare_u64(((const type *)left)->field, ((const type *)right)->field); \
    }

static inline int order_u64_rising(const void *left, const void *right)
{
    return compare_u64(*(const uint64_t *)left, *(const uint64_t *)right);
}

static inline int order_u64_falling(const void *first, const void *second)
{
    return order_u64_rising(second, first);
}
