#include <stdlib.h>

void *plugin_work(void)
{
    char *block = malloc(777);
    block[0] = 1;
    return block;
}

#ifdef OWN_ALLOCATOR
static char arena[4096], *next = arena, *last_freed;

void *je_malloc(size_t size)
{
    return (next += size) - size;
}

void je_free(void *block)
{
    *(char **)block = last_freed;
    last_freed = block;
}
#endif
