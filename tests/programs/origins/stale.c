/* The only words that point at three blocks are undefined: one of a frame, one of a block and one
 * of a global. A fourth block is held in earnest. With an argument, it waits before it exits. */
#include <stdlib.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

#include "decide.h"

void *volatile global, **holder;

static void load(void)
{
    void *volatile copies[16];
    void *config = malloc(666);
    for (int i = 0; i < 16; i++)
        copies[i] = config;
}

static void fill(void)
{
    holder = calloc(2, sizeof *holder);
    holder[0] = malloc(111);
    holder[1] = malloc(555);
    global = malloc(444);
    (void)VALGRIND_MAKE_MEM_UNDEFINED(&holder[1], 1);
    (void)VALGRIND_MAKE_MEM_UNDEFINED(&global, sizeof global);
}

static void finish(int waits)
{
    void *unwritten[64];
    keep(unwritten);
    if (waits && write(1, "ready\n", 6) == 6)
        opaque(read(0, &waits, 1));
    exit(0);
}

int main(int argc, char **argv)
{
    fill();
    load();
    finish(argc > 1);
}
