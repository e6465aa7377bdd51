/* Holds 4 MB from one function, then 1 MB from another, each for a while and through one wrapper.
 * A mapping of its own, which is no part of the heap, lasts throughout. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support.h"

static void *xmalloc(size_t bytes)
{
    return malloc(bytes);
}

static void hold(void *block)
{
    KEEP(block);
    usleep(300000);
    free(block);
}

static void early(void)
{
    hold(xmalloc(4000000));
}

static void late(void)
{
    hold(xmalloc(1000000));
}

int main(void)
{
    KEEP(mmap(NULL, 64 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    early();
    late();
    return 0;
}
