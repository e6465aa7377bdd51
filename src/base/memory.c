#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_ARRAY_BYTES = 4 << 20
};

static void *or_die(void *pointer)
{
    if (!pointer) {
        fputs("dowse: out of memory\n", stderr);
        _exit(1);
    }
    return pointer;
}

/* Page faults and TLB misses dominate work on a heap graph. The advice covers the allocator's
 * whole mapping, since mremap cannot grow one that advice has split. */
static void *advise_huge(void *array, size_t bytes)
{
    if (bytes >= HUGE_ARRAY_BYTES) {
        uint64_t start = align_down((uintptr_t)array, PAGE_BYTES);
        madvise((void *)start, (uintptr_t)array + bytes + sizeof(size_t) - start, MADV_HUGEPAGE);
    }
    return array;
}

void *memory_sparse_array(size_t count, size_t element_bytes)
{
    return or_die(calloc(count ? count : 1, element_bytes));
}

void *memory_array(size_t count, size_t element_bytes)
{
    return advise_huge(memory_sparse_array(count, element_bytes), count * element_bytes);
}

void *memory_resize(void *array, size_t count, size_t element_bytes)
{
    return advise_huge(or_die(reallocarray(array, count ? count : 1, element_bytes)),
                       count * element_bytes);
}

void memory_discard(void *array, size_t bytes)
{
    uint64_t start = align_up((uintptr_t)array, PAGE_BYTES);
    uint64_t end = align_down((uintptr_t)array + bytes, PAGE_BYTES);
    if (start < end)
        madvise((void *)start, end - start, MADV_DONTNEED);
}

char *memory_string(const char *text)
{
    return or_die(strdup(text));
}

char *memory_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return or_die(length < 0 ? NULL : text);
}

void close_cleanup(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}
