/* Loses blocks through stacks of several shapes, each with a size of its own. The first argument
 * may be "kill", to end with SIGKILL. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

static void *make(size_t tens)
{
    return calloc(10, tens);
}

static void from_left(void)
{
    KEEP(make(100));
}

static void from_right(void)
{
    KEEP(make(200));
    KEEP(make(300));
}

static void descend(int depth, size_t size)
{
    if (depth)
        descend(depth - 1, size);
    else
        KEEP(malloc(size));
}

static int compare(const void *a, const void *b)
{
    KEEP(malloc(500));
    return *(const char *)a - *(const char *)b;
}

static void copy_name(void)
{
    KEEP(strdup("a name of 28 bytes with NUL"));
}

static void *work(void *unused)
{
    KEEP(malloc(700));
    scrub();
    return unused;
}

static void churn(void)
{
    for (int i = 0; i < 100; i++) {
        void *block = malloc(90);
        KEEP(block);
        free(block);
    }
}

void *g_kept;

int main(int argc, char **argv)
{
    g_kept = malloc(50000);
    from_left();
    from_right();
    descend(30, 400);
    descend(300, 300);
    qsort((char[]){2, 1}, 2, 1, compare);
    copy_name();
    churn();
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    if (argc > 1 && strcmp(argv[1], "kill") == 0)
        raise(SIGKILL);
    scrub();
    return 0;
}
