/* Allocates blocks of BYTES that it never touches, and prints how many of their pages are resident.
 * Then it dirties and frees a few more, and prints how many of their bytes came to it dirty.
 * Usage: run_untouched BYTES */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    COUNT = 200,
    PAGE = 4096
};

static char *volatile blocks[COUNT], *volatile reused;

static long resident_pages(const char *block, size_t bytes)
{
    long count = 0;
    unsigned char state = 0;
    for (uintptr_t at = (uintptr_t)block & -PAGE; at < (uintptr_t)block + bytes; at += PAGE)
        count += mincore((void *)at, PAGE, &state) == 0 && state & 1;
    return count;
}

static void *allocate(int way, size_t bytes)
{
    if (way == 0)
        return malloc(bytes);
    return way == 1 ? aligned_alloc(64, bytes) : realloc(malloc(bytes / 2), bytes);
}

int main(int argc, char **argv)
{
    size_t bytes = strtoul(argv[argc - 1], NULL, 10);
    long resident = 0, stale = 0;
    for (int i = 0; i < COUNT; i++)
        blocks[i] = allocate(i % 3, bytes);
    for (int i = 0; i < COUNT; i++)
        resident += resident_pages(blocks[i], bytes);
    for (int round = 0; round < 3; round++) {
        reused = malloc(bytes);
        for (size_t i = 0; i < bytes; i++)
            stale += reused[i] != 0;
        memset(reused, 1, bytes);
        free(reused);
    }
    printf("%ld %ld\n", resident, stale);
    return 0;
}
