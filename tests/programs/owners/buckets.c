/* A static table, to be stripped. It is sparse at first, and fills from its end. */
#include <stdio.h>
#include <stdlib.h>

void *g_before;
void *g_buckets[4096];
void *g_after;

int main(void)
{
    g_before = calloc(1, 3000);
    g_after = calloc(1, 3000);
    for (size_t step = 512; step; step /= 8) {
        for (size_t i = step; i < 4096; i += step)
            g_buckets[i] = g_buckets[i] ?: calloc(1, 1000);
        puts("ready");
        fflush(stdout);
        if (getchar() == EOF)
            break;
    }
    return 0;
}
