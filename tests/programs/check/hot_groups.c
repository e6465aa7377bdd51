/* Runs the groups of accesses from random_programs.py in hot loops: in two threads at once, and
 * then in a child. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 96,
    ROUNDS_PER_RENEWAL = 50
};

/** A loop goes to each of two places in turn, for `stay` rounds. */
extern const struct run {
    void (*group)(char *start, long index, int mask);
    long rounds, stay, places[2];
} runs[];

static char *shared[3];

static char *first_site(void)
{
    return malloc(BLOCK_BYTES);
}

static char *second_site(void)
{
    return malloc(BLOCK_BYTES);
}

static void *run_all(void *unused)
{
    char on_stack[BLOCK_BYTES];
    /* The last is freed now and then, and its slot goes to the other site. */
    char *places[] = {shared[0], shared[1], shared[2], on_stack, NULL};
    for (const struct run *run = runs; run->group; run++) {
        for (long round = 0; round < run->rounds; round++) {
            if (round % ROUNDS_PER_RENEWAL == 0) {
                free(places[4]);
                places[4] = round / ROUNDS_PER_RENEWAL % 2 ? second_site() : first_site();
            }
            run->group(places[run->places[round / run->stay % 2]], 2, round % 4);
        }
    }
    free(places[4]);
    return unused;
}

int main(void)
{
    for (int i = 0; i < 3; i++)
        shared[i] = i < 2 ? first_site() : second_site();
    pthread_t thread;
    pthread_create(&thread, NULL, run_all, NULL);
    run_all(NULL);
    pthread_join(thread, NULL);
    if (fork() == 0)
        run_all(NULL);
    wait(NULL);
}
