/* Forks CHILDREN times, beside THREADS that keep allocating from new stacks. Just after each fork,
 * parent and child both come to a stack that is new, and the child loses 111 and 222 bytes. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static void *lose_111(void)
{
    return malloc(111);
}

static void *lose_222(void)
{
    return malloc(222);
}

static void in_both(void)
{
    if (fork() > 0) {
        free(lose_111());
        return;
    }
    lose_111();
    lose_222();
    scrub();
    exit(0);
}

/* Each path gives another stack. */
static void descend(unsigned path, void (*then)(void))
{
    if (path < 2)
        then();
    else if (path % 2)
        descend(path / 2, then);
    else
        descend(path / 2, then);
}

static void churn(void)
{
    free(malloc(8));
}

static void *wander(void *unused)
{
    for (unsigned path = 0;; path++, usleep(50))
        descend(path % 4096, churn);
    return unused;
}

static void (*volatile each_round)(void) = in_both;

int main(int argc, char **argv)
{
    pthread_t thread;
    churn();
    for (int i = atoi(argv[2]); i > 0; i--)
        pthread_create(&thread, NULL, wander, NULL);
    for (int i = atoi(argv[1]); i > 0; i--)
        descend(i + 1, each_round);
    while (wait(NULL) > 0)
        ;
    return 0;
}
