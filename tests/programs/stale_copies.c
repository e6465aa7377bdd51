/* Loses two blocks whose addresses live on as garbage: one far into a block that is used again, and
 * one in an unwritten local that is copied to the heap. */
#include <stdlib.h>

#include "support.h"

enum {
    LARGE_WORDS = 12000
};

struct settings {
    void *unwritten[500];
};

void *kept[3];

__attribute__((noipa)) static void lose_in_a_freed_block(void)
{
    void *volatile *table = malloc(LARGE_WORDS * sizeof *table);
    kept[0] = malloc(8); /* so that the table is not given back to the kernel */
    table[LARGE_WORDS - 1] = malloc(111);
    free((void *)table);
}

__attribute__((noipa)) static void lose_in_a_dead_frame(void)
{
    void *volatile slots[400];
    slots[0] = malloc(222);
}

__attribute__((noipa)) static void copy_unwritten(struct settings *to)
{
    struct settings local;
    KEEP(&local);
    *to = local;
}

int main(void)
{
    lose_in_a_freed_block();
    kept[1] = malloc(LARGE_WORDS * sizeof(void *));
    lose_in_a_dead_frame();
    copy_unwritten(kept[2] = malloc(sizeof(struct settings)));
    return 0;
}
