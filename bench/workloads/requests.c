/* Programs that speak to Valgrind.
 *
 *   requests harness N   counts the leaks after each of N tests
 *   requests pool N      carves N blocks out of a pool, frees every other one and ends */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <valgrind/memcheck.h>

enum { KEPT_BLOCKS = 200, SLAB_BYTES = 1 << 20 };

struct node {
    struct node *next;
    long values[3];
};

static void *volatile kept[KEPT_BLOCKS];
static struct node *list;

__attribute__((noinline)) static void run_test(long number)
{
    for (int i = 0; i < 20; i++) {
        void *volatile *place = &kept[(number * 20 + i) % KEPT_BLOCKS];
        free(*place);
        *place = calloc(1, 16 + i * 8);
    }
    if (number % 100 == 0)
        kept[0] = NULL;
}

static void harness(long count)
{
    unsigned long lost = 0, dubious, reachable, suppressed;
    for (long number = 0; number < count; number++) {
        run_test(number);
        VALGRIND_DO_QUICK_LEAK_CHECK;
        VALGRIND_COUNT_LEAKS(lost, dubious, reachable, suppressed);
    }
    printf("%lu bytes lost\n", lost);
}

static void pool(long count)
{
    struct node *next = NULL, *end = NULL;
    kept[0] = malloc(1);
    VALGRIND_CREATE_MEMPOOL(&list, 0, 0);
    for (long i = 0; i < count; i++) {
        if (next == end) {
            next = malloc(SLAB_BYTES);
            end = next + SLAB_BYTES / sizeof *next;
            VALGRIND_MAKE_MEM_NOACCESS(next, SLAB_BYTES);
        }
        VALGRIND_MEMPOOL_ALLOC(&list, next, sizeof *next);
        *next = (struct node){list, {i}};
        list = next++;
    }
    for (struct node *node = list; node && node->next; node = node->next) {
        struct node *gone = node->next;
        node->next = gone->next;
        VALGRIND_MEMPOOL_FREE(&list, gone);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    (strcmp(argv[1], "pool") == 0 ? pool : harness)(atol(argv[2]));
}
