/* Loses 100 bytes, keeps 200 in a global and 300 in a local, and ends as its argument says. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "support.h"

static void *volatile kept;

__attribute__((noinline)) static void lose(void)
{
    KEEP(malloc(100));
}

__attribute__((noinline)) static int recurse(volatile char *above)
{
    volatile char frame[256] = {*above};
    return kept ? recurse(frame) + frame[1] : 0;
}

static void *exit_from_thread(void *unused)
{
    exit(3);
}

static void *outlive_main(void *main_thread)
{
    pthread_join((pthread_t)main_thread, NULL);
    return NULL;
}

static void raise_again(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void do_nothing(int number)
{
}

int main(int argc, char **argv)
{
    const char *how = argv[1];
    pthread_t thread;
    lose();
    kept = malloc(200);
    void *volatile local = malloc(300);
    if (strcmp(how, "exit") == 0)
        exit(3);
    if (strcmp(how, "_exit") == 0)
        _exit(3);
    if (strcmp(how, "quick_exit") == 0)
        quick_exit(3);
    if (strcmp(how, "exit_group") == 0)
        syscall(SYS_exit_group, 3);
    if (strcmp(how, "abort_after_handler") == 0)
        signal(SIGABRT, do_nothing);
    if (strncmp(how, "abort", 5) == 0)
        abort();
    if (strcmp(how, "term_after_handler") == 0)
        signal(SIGTERM, raise_again);
    if (strncmp(how, "term", 4) == 0)
        kill(getpid(), SIGTERM);
    if (strcmp(how, "crash") == 0)
        *(volatile int *)(size_t)argc = 0;
    if (strcmp(how, "overflow") == 0)
        recurse(argv[0]);
    if (strcmp(how, "thread") == 0 && pthread_create(&thread, NULL, exit_from_thread, NULL) == 0)
        pthread_join(thread, NULL);
    if (strcmp(how, "wait") == 0)
        checkpoint(1, argv);
    free(local);
    kept = realloc(kept, 500);
    if (strcmp(how, "pthread_exit") == 0) {
        pthread_create(&thread, NULL, outlive_main, (void *)pthread_self());
        pthread_exit(NULL);
    }
    return 3;
}
