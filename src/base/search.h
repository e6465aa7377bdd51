/* Binary search. Freestanding. */
#pragma once

#include <stddef.h>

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
