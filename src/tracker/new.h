/* C++'s operators new and delete.
 *
 * Those of a C++ runtime call malloc and free, and are recorded there, so that new-handlers and
 * exceptions need nothing from us. An allocator such as jemalloc brings its own, which do not. */
#pragma once

#include "tracker/tracker.h"

/** A runtime asks malloc for more than the program asked it: 1 for 0, or a multiple of the
 *  alignment. Equal sizes change nothing. */
struct new_padding {
    size_t asked_bytes, padded_bytes;
};

extern THREAD_LOCAL struct new_padding new_padding;

/** The size that the program asked for, given the size that reached malloc. */
static inline size_t new_unpadded_size(size_t size)
{
    if (likely(size != new_padding.padded_bytes))
        return size;
    size = new_padding.asked_bytes;
    new_padding = (struct new_padding){0};
    return size;
}

void new_find_next(void);
