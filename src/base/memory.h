/* dowse's own allocation. It never returns NULL: when memory runs out the process ends with a
 * message, so a reader checks each count from its input before it allocates that much. */
#pragma once

#include <stdlib.h>

#include "base/macros.h"

/** @count zeroed elements, released with free(). Large arrays ask for huge pages. */
void *memory_array(size_t count, size_t element_bytes) __attribute__((returns_nonnull));
/** The same, for an array of which little will be touched. */
void *memory_sparse_array(size_t count, size_t element_bytes) __attribute__((returns_nonnull));
void *memory_resize(void *array, size_t count, size_t element_bytes)
    __attribute__((returns_nonnull));
/** Just before free(), which may keep an array's pages resident: gives them to the kernel. */
void memory_discard(void *array, size_t bytes);
char *memory_string(const char *text) __attribute__((returns_nonnull));
char *memory_format(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

#define NEW(type) ((type *)memory_array(1, sizeof(type)))
#define NEW_ARRAY(type, count) ((type *)memory_array(count, sizeof(type)))

/** For AUTO(free), on a pointer of any type. */
static inline void free_cleanup(void *pointer)
{
    free(*(void **)pointer);
}

/** For `AUTO(close) int fd`; a negative descriptor is left alone. */
void close_cleanup(const int *fd);
