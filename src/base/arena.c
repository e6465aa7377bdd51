#include "base/arena.h"

#include <string.h>

#include "base/memory.h"

enum {
    ARENA_PAGE_BYTES = 64 << 10
};

struct arena_page {
    struct arena_page *older;
    char bytes[];
};

void *arena_allocate(struct arena *arena, size_t bytes)
{
    bytes = align_up(bytes, 8);
    if (!arena->newest || bytes > arena->page_bytes - arena->used_bytes) {
        size_t page_bytes = max_u64(bytes, ARENA_PAGE_BYTES);
        struct arena_page *page = memory_array(1, sizeof *page + page_bytes);
        page->older = arena->newest;
        *arena = (struct arena){.newest = page, .page_bytes = page_bytes};
    }
    arena->used_bytes += bytes;
    return arena->newest->bytes + arena->used_bytes - bytes;
}

void *arena_copy(struct arena *arena, const void *items, size_t bytes)
{
    return bytes ? memcpy(arena_allocate(arena, bytes), items, bytes) : NULL;
}

char *arena_string(struct arena *arena, const char *text, size_t length)
{
    return memcpy(arena_allocate(arena, length + 1), text, length);
}

void arena_deinit(struct arena *arena)
{
    while (arena->newest) {
        struct arena_page *page = arena->newest;
        arena->newest = page->older;
        free(page);
    }
}
