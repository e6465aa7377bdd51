/* Forks with a large heap. Each child ends at once, so all that it holds is inherited.
 * Usage: run_inherit {alone|idle|busy} CHILDREN, which says what the other threads do meanwhile. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    KEPT = 60000,
    TRADED = 64,
    THREADS = 2
};

static void *kept[KEPT], *volatile last[5], *volatile mapped;
static void *_Atomic traded[TRADED];
static atomic_int ready_count;
static int is_busy;

__attribute__((noinline)) static void keep(void)
{
    for (int i = 0; i < KEPT; i++)
        kept[i] = malloc(40);
}

/* So few changes are still waiting to reach their site's counters. */
__attribute__((noinline)) static void keep_last(int round)
{
    free(last[round % 5]);
    last[round % 5] = malloc(7);
}

static void *work(void *number)
{
    for (long i = (long)number; i < 1000; i += THREADS) {
        free(kept[i]);
        kept[i] = NULL;
    }
    ready_count++;
    for (unsigned i = 0; is_busy; i++)
        free(atomic_exchange(&traded[i % TRADED], malloc(16 + i % 200)));
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    is_busy = strcmp(argv[1], "busy") == 0;
    keep();
    mapped = mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int thread_count = strcmp(argv[1], "alone") == 0 ? 0 : THREADS;
    for (long i = 0; i < thread_count; i++)
        pthread_create(&(pthread_t){0}, NULL, work, (void *)i);
    while (ready_count < thread_count)
        usleep(1000);
    for (int round = 0; round < atoi(argv[2]); round++) {
        keep_last(round);
        int status;
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        if (waitpid(child, &status, 0) != child || status != 0)
            return 1;
        dprintf(STDOUT_FILENO, "%d\n", child);
    }
    return 0;
}
