/* Usage: racing_releases COUNT FIRST SECOND. Two threads release each block at the same moment,
 * each by free or by realloc. Then it tests that the heap gives no block out twice. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_BYTES = 40,
    GROWN_BYTES = 5000,
    SPINS = 2000
};

static int count;
static int **blocks;
static _Atomic int arrivals;

static void *release_all(void *how)
{
    int reallocates = strcmp(how, "realloc") == 0;
    void **grown = calloc(count, sizeof *grown);
    for (int i = 0; i < count; i++) {
        arrivals++;
        for (int spins = 0; arrivals < 2 * (i + 1); spins++)
            if (spins > SPINS)
                sched_yield();
        if (reallocates)
            grown[i] = realloc(blocks[i], GROWN_BYTES);
        else
            free(blocks[i]);
    }
    for (int i = 0; i < count; i++)
        free(grown[i]);
    free(grown);
    return NULL;
}

static void *allocate_half(void *half)
{
    for (int i = (long)half * 2 * count; i < ((long)half + 1) * 2 * count; i++)
        *(blocks[i] = malloc(BLOCK_BYTES)) = i;
    return NULL;
}

static void in_two_threads(void *(*function)(void *), void *first, void *second)
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, first);
    function(second);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    (void)argc;
    count = atoi(argv[1]);
    blocks = calloc(4 * count, sizeof *blocks);
    for (int i = 0; i < count; i++)
        blocks[i] = malloc(BLOCK_BYTES);
    in_two_threads(release_all, argv[2], argv[3]);
    in_two_threads(allocate_half, (void *)0, (void *)1);
    int shared_count = 0;
    for (int i = 0; i < 4 * count; i++)
        if (*blocks[i] != i)
            shared_count++;
    for (int i = 0; i < 4 * count; i++)
        free(blocks[i]);
    free(blocks);
    printf("%d given out twice\n", shared_count);
    return 0;
}
