/* Keeps its data in mappings of its own, in many ways. Each line of input adds 32 arenas.
 * With an argument it first has threads fragment malloc's heaps. The one lost block has 1,000
 * bytes.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef RESERVED
#define RESERVED (1L << 40)
#endif

enum {
    MEGABYTE = 1 << 20,
    THREADS = 4,
    KEPT = 2000
};

struct payload {
    char text[200];
};

struct row {
    long cells[33];
};

struct item {
    long cells[37];
};

struct node {
    struct node *next;
    long number;
    struct payload *payload;
};

/* It points into itself, and is far larger than what is written of it. */
struct catalog {
    char *name;
    char text[24];
    char *pool;
    struct row *rows[100000];
};

struct slot {
    long key, hash;
    struct item *item;
};

struct region {
    char *base, *end;
};

char *g_arenas[64], *g_reserved, *g_only_read;
struct node *g_list;
struct catalog *g_catalog;
struct slot *g_slots;
struct region g_before, g_later;
uintptr_t g_hidden;
void *g_kept[THREADS][KEPT];
static pthread_barrier_t barrier;

/* Far from any other mapping, which the kernel would join it to. */
static void *map(size_t bytes)
{
    static uintptr_t count;
    void *start = mmap((void *)((++count + 16) << 41), bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        abort();
    madvise(start, bytes, MADV_NOHUGEPAGE);
    return start;
}

static void fill_mappings(void)
{
    struct node *nodes = map(MEGABYTE);
    for (int i = 0; i < 1000; i++) {
        nodes[i] = (struct node){g_list, i, calloc(1, sizeof(struct payload))};
        g_list = &nodes[i];
    }
    g_catalog = map(MEGABYTE);
    g_catalog->name = strcpy(g_catalog->text, "books");
    for (int i = 0; i < 300; i++)
        g_catalog->rows[i] = calloc(1, sizeof(struct row));
    g_catalog->pool = calloc(1, 3000);
    ((void **)g_catalog->pool)[5] = calloc(1, 3016);
    g_slots = map(16384);
    for (int i = 0; i < 400; i++)
        g_slots[i].item = calloc(1, sizeof(struct item));

    char *both = memset(map(5 * MEGABYTE), 1, 5 * MEGABYTE);
    g_before = (struct region){both, both + 2 * MEGABYTE};
    g_later = (struct region){both + 2 * MEGABYTE, both + 5 * MEGABYTE};

    g_reserved = map(RESERVED);
    g_reserved[8192] = g_reserved[RESERVED / 2] = 1;
    g_only_read = map(32 * MEGABYTE);
    for (int i = 0; i < 32 * MEGABYTE; i += 4096)
        (void)((volatile char *)g_only_read)[i];

    void **hidden = map(65536);
    hidden[3] = calloc(1, 3032);
    g_hidden = ~(uintptr_t)hidden;
    void *volatile lost = calloc(1, 1000);
    lost = NULL;
    (void)lost;
}

static void wipe_stack(void)
{
    char bytes[16384];
    explicit_bzero(bytes, sizeof bytes);
}

static void *fragment(void *argument)
{
    void **kept = argument;
    char used[MEGABYTE];
    explicit_bzero(used, sizeof used);
    for (int i = 0; i < KEPT; i++)
        kept[i] = memset(malloc(8000), 1, 8000);
    for (int i = 0; i < KEPT; i++)
        kept[i] = realloc(kept[i], 40);
    pthread_barrier_wait(&barrier);
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    (void)argv;
    pthread_barrier_init(&barrier, NULL, argc > 1 ? THREADS + 1 : 1);
    pthread_t thread;
    for (int i = 0; argc > 1 && i < THREADS; i++)
        pthread_create(&thread, NULL, fragment, g_kept[i]);
    pthread_barrier_wait(&barrier);
    fill_mappings();
    wipe_stack();
    volatile uintptr_t cursor = (uintptr_t)g_later.base + 8008;
    for (int count = 0; puts("ready"), fflush(stdout), getchar() != EOF && count < 64;)
        for (int i = 0; i < 32; i++)
            g_arenas[count++] = memset(
                mmap(NULL, MEGABYTE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
                MEGABYTE);
    return !cursor;
}
