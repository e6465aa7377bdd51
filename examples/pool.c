/* A pool that tells of its blocks, and a test that loses one of them. */
#include <stdio.h>
#include <stdlib.h>
#include <valgrind/memcheck.h>

static char *arena;
static size_t used_bytes;

static char *take(size_t bytes)
{
    char *block = arena + used_bytes;
    used_bytes += bytes;
    VALGRIND_MEMPOOL_ALLOC(&arena, block, bytes);
    return block;
}

static void test_that_leaks(void)
{
    *take(24) = 0;
}

int main(void)
{
    arena = malloc(4096);
    VALGRIND_MAKE_MEM_NOACCESS(arena, 4096);
    VALGRIND_CREATE_MEMPOOL(&arena, 0, 0);
    take(64); /* the first block, which `arena` holds */

    test_that_leaks();
    unsigned long lost, dubious, reachable, suppressed;
    VALGRIND_DO_ADDED_LEAK_CHECK;
    VALGRIND_COUNT_LEAKS(lost, dubious, reachable, suppressed);
    printf("%lu bytes lost\n", lost);

    VALGRIND_DESTROY_MEMPOOL(&arena);
    free(arena);
}
