/* Allocates in every usual way, in two threads, and loses a known part of it. Every site is within
 * `work`. With the argument "wait" it stops at a checkpoint, with "fork" a child loses as much
 * again, and with any other it misuses a block. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "support.h"

struct link {
    struct link *next;
    char rest[48];
};

struct link *g_list;
__thread void *t_kept;
static void **volatile g_mapped;

__attribute__((noinline)) static void churn(void)
{
    for (size_t i = 1; i <= 3000; i++) {
        char *block = i % 3 ? malloc(i % 700 + 1) : calloc(i % 9 + 1, 8);
        KEEP(block);
        block = realloc(block, i % 100 ? i : 300000);
        KEEP(block);
        free(block);
    }
}

__attribute__((noinline)) static void keep(void)
{
    for (int i = 0; i < 100; i++) {
        struct link *link = malloc(sizeof *link);
        link->next = g_list;
        g_list = link;
    }
    t_kept = malloc(1001);
    KEEP(t_kept);
    g_mapped = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *g_mapped = malloc(1002);
}

/* Its sizes are such that nothing else of the program's is in the same classes. */
__attribute__((noinline)) static void lose(void)
{
    for (int i = 0; i < 50; i++) {
        void *aligned = NULL, *copy = strdup("a string of thirty-two bytes...");
        KEEP(copy);
        if (posix_memalign(&aligned, 256, 5000) == 0)
            KEEP(aligned);
    }
    void *large = malloc(3000000);
    KEEP(large);
}

__attribute__((noinline)) static void *work(void *is_main)
{
    churn();
    if (is_main)
        keep();
    else
        lose();
    scrub();
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    work(&thread);
    pthread_join(thread, NULL);
    if (argc > 1 && strcmp(argv[1], "wait") == 0) {
        checkpoint(argc, argv);
    } else if (argc > 1 && strcmp(argv[1], "fork") == 0) {
        if (fork() == 0)
            work(NULL);
        wait(NULL);
    } else if (argc > 1) {
        char *volatile block = malloc(10);
        free(block);
        block[1] = 1;
    }
    return puts("done") < 0;
}
