/* A pool that tells of its blocks through dowse.h. Each argument names a case. */
#include <dowse.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "cases.h"

#define APART __attribute__((noinline)) static

struct item {
    struct item *next;
    char *label;
};

/* The blocks follow it, and it remembers the last. */
struct arena {
    char *name;
    char *last, *next;
};

static struct arena *arena;
static struct item *volatile items;

APART void open_arena(size_t bytes)
{
    arena = malloc(bytes);
    *arena = (struct arena){calloc(1, 11), NULL, (char *)arena + 64};
}

APART struct item *carve(size_t bytes)
{
    arena->last = arena->next;
    arena->next += bytes;
    dowse_pool_allocated(arena->last, bytes);
    return memset(arena->last, 0, bytes);
}

APART void keep_three(void)
{
    for (int i = 0; i < 3; i++) {
        struct item *item = carve(32);
        *item = (struct item){items, calloc(1, 100)};
        items = item;
    }
}

APART void lose_two(void)
{
    struct item *second = carve(16), *first = carve(48);
    *first = (struct item){second, calloc(1, 200)};
}

CASE(small)
{
    open_arena(4096);
    keep_three();
    lose_two();
}

/* glibc gives this one a mapping of its own. */
CASE(large)
{
    open_arena(4 << 20);
    keep_three();
    lose_two();
}

/* The blocks go with the memory around them, which a new block then takes. */
CASE(freed_whole)
{
    open_arena(4096);
    keep_three();
    for (; items; items = items->next)
        free(items->label);
    free(arena->name);
    free(arena);
    arena = calloc(1, 4096);

    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    dowse_pool_allocated(pages + 16, 24);
    munmap(pages, 8192);
}
