/* C++'s operators new and delete.
 *
 * Those of a C++ runtime call malloc and free, and are recorded there, so that new-handlers and
 * exceptions need nothing from us. An allocator such as jemalloc brings its own, which do not. */
#pragma once

#include "tracker/tracker.h"

/** What the program asked for. A runtime may ask malloc for more: 1 for 0, or a multiple of
 *  the alignment. Its new[] jumps to its new, so the stack does not tell them apart either. */
struct new_request {
    size_t asked_bytes, padded_bytes;
    enum allocator allocator;
};

/** The operator that is on its way to malloc, or zeros. */
extern THREAD_LOCAL struct new_request new_request;

/** The request behind a call of @allocator for @size bytes. */
static inline struct new_request new_take_request(size_t size, enum allocator allocator)
{
    if (likely(size > new_request.padded_bytes) || size < new_request.asked_bytes || !size)
        return (struct new_request){size, size, allocator};
    struct new_request request = new_request;
    new_request.padded_bytes = 0;
    return request;
}

void new_find_next(void);
