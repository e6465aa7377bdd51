/* Usage: thread_stacks STACK STATE. Four threads each lose a block deep in their stacks.
 *
 * STACK is glibc's own, with or without a guard, or memory that the program supplies. STATE is what
 * has become of the threads. A `parked` one keeps a block in a frame, and a `handling` one does so
 * while its signal handler waits on another stack. The others return a block, which is lost unless
 * they are `unjoined`. */
#include <dirent.h>
#include <pthread.h>
#include <signal.h>

#include "evidence.h"

enum {
    THREADS = 4,
    STACK_BYTES = 256 << 10
};

static _Alignas(4096) char global_stacks[THREADS][STACK_BYTES];
static void *volatile stacks[THREADS];
static pthread_barrier_t barrier;
static const char *state;

static void park(int signal)
{
    (void)signal;
    pthread_barrier_wait(&barrier);
    for (;;)
        pause();
}

static void *work(void *unused)
{
    void *volatile kept = unused;
    char handler_stack[64 << 10];
    bool stays = is(state, "parked") || is(state, "handling");
    if (stays || is(state, "unjoined"))
        keep(&kept);
    lose();
    if (is(state, "handling")) {
        sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, NULL);
        raise(SIGUSR1);
    }
    if (stays)
        park(0);
    pthread_barrier_wait(&barrier);
    return kept ? kept : malloc(LOST_BYTES);
}

static bool is_alone(void)
{
    char text[4096] = "";
    FILE *status = fopen("/proc/self/status", "r");
    require(fread(text, 1, sizeof text - 1, status) > 0, "status");
    fclose(status);
    return strstr(text, "Threads:\t1\n");
}

int main(int count, char **words)
{
    require(count == 3, "usage");
    state = words[2];
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = park, .sa_flags = SA_ONSTACK}, NULL);
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        if (is(words[1], "unguarded"))
            pthread_attr_setguardsize(&attributes, 0);
        else if (is(words[1], "malloc"))
            stacks[i] = malloc(STACK_BYTES);
        else if (is(words[1], "global"))
            stacks[i] = global_stacks[i];
        else if (is(words[1], "mmap"))
            stacks[i] = map(STACK_BYTES, MAP_PRIVATE | MAP_ANONYMOUS, -1);
        if (stacks[i])
            pthread_attr_setstack(&attributes, stacks[i], STACK_BYTES);
        if (is(state, "detached"))
            pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
        require(pthread_create(&threads[i], &attributes, work, NULL) == 0, "pthread_create");
    }
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS && is(state, "joined"); i++)
        pthread_join(threads[i], NULL);
    while (!is(state, "parked") && !is(state, "handling") && !is_alone())
        usleep(1000);
    finish();
}
