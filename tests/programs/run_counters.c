/* Allocations whose peaks, maxima and lifetimes are known. */
#include <pthread.h>
#include <stdlib.h>

#include "support.h"

#define SITE(name)                                         \
    __attribute__((noipa)) static void *name(size_t bytes) \
    {                                                      \
        void *block = malloc(bytes);                       \
        KEEP(block);                                       \
        return block;                                      \
    }
SITE(early)
SITE(at_peak)
SITE(brief)
SITE(lasting)
SITE(in_thread)

enum {
    THREADS = 40,
    BLOCKS = 100
};

static pthread_barrier_t all_hold;
static void *blocks[THREADS][BLOCKS];

static void fill(void **row, void *(*site)(size_t), size_t bytes)
{
    for (int i = 0; i < BLOCKS; i++)
        row[i] = site(bytes);
}

static void empty(void **row)
{
    for (int i = 0; i < BLOCKS; i++)
        free(row[i]);
}

/* Each frees its neighbour's blocks. */
static void *work(void *number)
{
    for (int i = 0; i < 1000; i++)
        free(brief(100));
    fill(blocks[(size_t)number], in_thread, 200);
    pthread_barrier_wait(&all_hold);
    empty(blocks[((size_t)number + 1) % THREADS]);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        pthread_t threads[THREADS];
        pthread_barrier_init(&all_hold, NULL, THREADS);
        for (size_t i = 0; i < THREADS; i++)
            pthread_create(&threads[i], NULL, work, (void *)i);
        for (size_t i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
        return 0;
    }
    void *kept = lasting(7);
    fill(blocks[0], early, 50);
    empty(blocks[0]);
    fill(blocks[0], at_peak, 51);
    empty(blocks[0]);
    usleep(200000);
    for (int i = 0; i < 10; i++)
        free(brief(5000));
    free(kept);
    return 0;
}
