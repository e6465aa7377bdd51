/* 64 threads allocate, free each other's blocks, fork and unload a plugin, for as many seconds as
 * the argument says. Prints the blocks and bytes that `allocate` took. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "support.h"

enum {
    THREADS = 64,
    SLOTS = 4096
};

static void *_Atomic slots[SLOTS];
static atomic_ulong total_blocks, total_bytes, plugin_runs;
static atomic_bool is_over;

__attribute__((noinline)) static void *allocate(size_t bytes)
{
    void *block = malloc(bytes);
    KEEP(block);
    return block;
}

static void fork_once(void)
{
    pid_t child = fork();
    if (child == 0) {
        free(allocate(1));
        _exit(0);
    }
    int status;
    if (waitpid(child, &status, 0) != child || status != 0)
        abort();
}

static void run_plugin(void)
{
    void *plugin = dlopen("./libfirst.so", RTLD_NOW);
    ((void (*)(void))dlsym(plugin, "plugin_run"))();
    dlclose(plugin);
    plugin_runs++;
}

static void *work(void *number)
{
    unsigned seed = (size_t)number;
    unsigned long blocks = 0, bytes = 0;
    for (; !is_over; blocks++) {
        size_t size = rand_r(&seed) % 3000;
        free(atomic_exchange(&slots[rand_r(&seed) % SLOTS], allocate(size)));
        bytes += size;
        if (rand_r(&seed) % 200000 == 0)
            fork_once();
        if (rand_r(&seed) % 20000 == 0)
            run_plugin();
    }
    total_blocks += blocks;
    total_bytes += bytes;
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    sleep(atoi(argv[1]));
    is_over = 1;
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < SLOTS; i++)
        free(slots[i]);
    printf("%lu %lu %lu\n", total_blocks, total_bytes, plugin_runs);
    return 0;
}
