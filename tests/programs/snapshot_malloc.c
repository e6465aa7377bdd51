/* Leaves glibc's malloc in a seeded random state, writes the address and usable size of each block
 * that is live to the file "live", prints "ready" and waits. Usage: snapshot_malloc MODE SEED */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "support.h"

enum {
    WORKERS = 4,
    SLOTS = 3000,
    STEPS = 20000
};

static void *slots[WORKERS + 1][SLOTS];
static const char *mode;
static uint64_t seed;
static pthread_barrier_t done;

static int is(const char *name)
{
    return strcmp(mode, name) == 0;
}

static uint64_t next(uint64_t *state)
{
    *state ^= *state << 13, *state ^= *state >> 7, *state ^= *state << 17;
    return *state >> 8;
}

static size_t random_size(uint64_t *state)
{
    unsigned kind = next(state) % 1000;
    return 1 + next(state) % (kind < 600 ? 130 : kind < 950 ? 1100 : kind < 997 ? 20000 : 600000);
}

static void step(void **slot, uint64_t *state)
{
    unsigned action = next(state) % 10;
    size_t size = random_size(state);
    if (action == 0) {
        *slot = realloc(*slot, size);
    } else {
        free(*slot);
        *slot = action < 5    ? NULL
                : action == 5 ? memalign(32 << next(state) % 9, size)
                              : malloc(size);
    }
    if (*slot)
        memset(*slot, next(state) % 2 ? 0 : 0x21, size < 4096 ? size : 4096);
}

/* So that the main arena must leave gaps, or go on in other mappings. */
static void disturb_break(void)
{
    if (is("sbrk"))
        memset(sbrk(5000), 0x77, 5000);
    if (is("blocked"))
        mmap((void *)(((uintptr_t)sbrk(0) + 4095) & -4096), 4096, PROT_READ,
             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void *work(void *argument)
{
    uintptr_t index = (uintptr_t)argument;
    uint64_t state = (seed + 1) * 0x9e3779b97f4a7c15u + index;
    for (int i = 0; i < STEPS; i++) {
        step(&slots[index][next(&state) % SLOTS], &state);
        if (index == 0 && i % 2000 == 500)
            disturb_break();
    }
    /* More than one heap of an arena can hold. */
    for (int i = 0; index == 1 && i < 1500; i++)
        slots[index][i] = realloc(slots[index][i], 100000 + next(&state) % 64);
    /* More of each small size than a thread's cache takes, so that the fastbins fill. */
    for (int i = SLOTS - 600; i < SLOTS; i++)
        free(slots[index][i]), slots[index][i] = NULL;
    if (index == 0 || index == WORKERS)
        return NULL;
    pthread_barrier_wait(&done);
    for (;;)
        pause();
}

static void start_workers(void)
{
    pthread_t thread;
    pthread_barrier_init(&done, NULL, WORKERS);
    for (uintptr_t index = 1; index <= WORKERS; index++)
        pthread_create(&thread, NULL, work, (void *)index);
    pthread_join(thread, NULL);
    pthread_barrier_wait(&done);
}

static void write_live_blocks(void)
{
    int file = open("live", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    for (void **slot = slots[0]; slot < slots[0] + (WORKERS + 1) * SLOTS; slot++) {
        char line[64];
        if (*slot &&
            write(file, line,
                  snprintf(line, sizeof line, "%p %zu\n", *slot, malloc_usable_size(*slot))) < 0)
            _exit(2);
    }
    close(file);
}

static void do_damage(void)
{
    char **block = (char **)slots[0];
    while (!*block || malloc_usable_size(*block) > 100)
        block++;
    if (is("overflow"))
        memset(*block, 'x', malloc_usable_size(*block) + 8);
    if (is("top")) {
        mallopt(M_MMAP_MAX, 0);
        char *last = malloc(8 << 20);
        memset(last + malloc_usable_size(last), 'x', 8);
    }
    if (is("stale")) {
        char *freed = malloc(40);
        free(freed);
        memset(freed, 'x', 8);
    }
}

int main(int argc, char **argv)
{
    mode = argv[1];
    seed = strtoull(argv[2], NULL, 10);
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    work(0);
    if (is("threads") || is("fork"))
        start_workers();
    if (is("fork") && fork())
        return wait(NULL) < 0;
    write_live_blocks();
    do_damage();
    checkpoint(0, argv);
    _exit(argc != 3);
}
