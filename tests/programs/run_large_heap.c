/* Ends with a long list and some lost blocks, over more addresses than one leaf of dowse's table
 * covers. Usage: run_large_heap {alone|main|thread}, which says who calls exit, and whether beside
 * another thread. A stream that is flushed after the leak check prints how many pages have left
 * memory since the call of exit, and the number of a child that it then forks. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NODES = 1200000,
    LOST_EVERY = 1000
};

static void *list, *volatile sink;
static long pages_before;

static long resident_pages(void)
{
    char text[128] = "";
    int fd = open("/proc/self/statm", O_RDONLY);
    if (read(fd, text, sizeof text - 1) <= 0)
        abort();
    close(fd);
    return atol(strchr(text, ' '));
}

static ssize_t after_the_check(void *cookie, const char *text, size_t bytes)
{
    long freed_pages = pages_before - resident_pages();
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    waitpid(child, NULL, 0);
    dprintf(STDOUT_FILENO, "%ld %d\n", freed_pages, child);
    return bytes;
}

__attribute__((noinline)) static void build(void)
{
    for (long i = 0; i < NODES; i++) {
        if (i % LOST_EVERY == 0)
            sink = calloc(1, 100);
        void **node = calloc(1, 56);
        *node = list;
        list = node;
    }
    sink = NULL;
}

static void *end_or_wait(void *ends)
{
    while (!ends)
        pause();
    pages_before = resident_pages();
    exit(0);
}

int main(int argc, char **argv)
{
    long thread_ends = strcmp(argv[argc - 1], "thread") == 0;
    build();
    fputc('x', fopencookie(NULL, "w", (cookie_io_functions_t){.write = after_the_check}));
    if (strcmp(argv[argc - 1], "alone") != 0)
        pthread_create(&(pthread_t){0}, NULL, end_or_wait, (void *)thread_ends);
    end_or_wait((void *)(long)!thread_ends);
}
