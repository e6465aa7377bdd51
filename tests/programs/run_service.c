/* Behaves as a server might. The argument names the behaviour. */
#include <dlfcn.h>
#include <dowse.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "support.h"

#define PART __attribute__((noipa))
#define MEGABYTES(count) ((size_t)(count) << 20)

static char **arguments;

PART static void *take(size_t bytes)
{
    return memset(malloc(bytes), 1, bytes);
}

PART static void grow(void)
{
    static void **kept;
    void **block = malloc(1000);
    *block = kept;
    kept = block;
}

/* Keeps 1,000 more blocks for each line of its input. */
PART void growing(void)
{
    for (char letter; write(1, "ready\n", 6) == 6 && read(0, &letter, 1) == 1;) {
#pragma GCC unroll 1 /* Each copy of the call would be a site of its own. */
        for (int i = 0; i < 1000; i++)
            grow();
    }
}

static void print_resident_bytes(void)
{
    size_t pages = 0;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    if (fscanf(file, "%*[^\n] Rss: %zu", &pages) == 1)
        printf("%zu\n", pages << 10);
    fclose(file);
}

PART static void *keep_small(void)
{
    void *block = malloc(24);
    KEEP(block);
    return block;
}

PART static void *map_cache(size_t bytes)
{
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    KEEP(start);
    return start;
}

/* Frees 80 MB between small blocks. It also fills 10 of 30 mapped megabytes, and reads the rest. */
PART void fragmented(void)
{
    static void *large[20000], *small[20000];
    for (int i = 0; i < 20000; i++) {
        large[i] = take(4000);
        small[i] = keep_small();
    }
    for (int i = 0; i < 20000; i++)
        free(large[i]);
    KEEP(small);
    volatile char *cache = memset(map_cache(MEGABYTES(30)), 1, MEGABYTES(10));
    for (size_t i = 0; i < MEGABYTES(30); i += 4096)
        (void)cache[i];
    print_resident_bytes();
}

PART void compact(void)
{
    static void *large[20000];
    for (int i = 0; i < 20000; i++)
        large[i] = take(4000);
    KEEP(large);
    print_resident_bytes();
}

PART static void *enlarge(void *start, size_t bytes, size_t new_bytes)
{
    start = mremap(start, bytes, new_bytes, MREMAP_MAYMOVE);
    KEEP(start);
    return start;
}

/* The only pointer to a block is in the program's own part of the break. */
PART static void move_break(void)
{
    void *block = take(555);
    *(void **)sbrk(8192) = block;
    KEEP(sbrk(-4096));
}

PART void mappings(void)
{
    KEEP(sbrk(0)); /* It maps nothing, and must not become the site of the next mapping. */
    char *start = map_cache(MEGABYTES(8));
    munmap(start + MEGABYTES(2), MEGABYTES(1));
    munmap(start + MEGABYTES(7), MEGABYTES(1));
    munmap(map_cache(MEGABYTES(1)), MEGABYTES(1));
    enlarge(map_cache(MEGABYTES(2)), MEGABYTES(2), MEGABYTES(5));
    move_break();
    scrub();
}

/* Has mappings, and live blocks of every order of size, when it is ready. */
PART void mixed(void)
{
    mappings();
    for (size_t bytes = 8; bytes < MEGABYTES(1); bytes += bytes / 4)
        KEEP(take(bytes));
    growing();
}

PART static char *carve(char *pool, int index)
{
    dowse_pool_allocated(pool + 8 * index, 8);
    return pool + 8 * index;
}

PART void pools(void)
{
    static char *pool;
    pool = take(8000);
    for (int i = 0; i < 1000; i++)
        carve(pool, i);
    for (int i = 0; i < 100; i++)
        dowse_pool_freed(pool + 8 * i);
    dowse_pool_reset(pool + 4000, 4000);
    dowse_new_era();
    grow();
    printf("%d\n", dowse_is_watching());
}

#define SIZED(name, size, count)               \
    PART static void name(void)                \
    {                                          \
        for (size_t i = 0; i < (count); i++) { \
            void *block = malloc(size);        \
            KEEP(block);                       \
            free(block);                       \
        }                                      \
    }
SIZED(tiny, 10, 4000)
SIZED(varied, i % 100 * 10, 80)
SIZED(near_period, 3000, 14)
SIZED(huge, 40000, 1)

static void *one_round(void *unused)
{
    tiny();
    varied();
    near_period();
    huge();
    grow();
    return NULL;
}

static void *brief_thread(void *unused)
{
    free(take(2000));
    return NULL;
}

PART void sizes(void)
{
    for (int i = 0; i < 8000; i++) {
        pthread_t thread;
        if (i % 4 == 0)
            one_round(NULL);
        pthread_create(&thread, NULL, brief_thread, NULL);
        pthread_join(thread, NULL);
    }
}

static volatile sig_atomic_t signal_count;

static void count_signal(int number)
{
    signal_count++;
}

/* Prints how many signals came, a while after the first. */
PART void counts_signals(void)
{
    signal(SIGINT, count_signal);
    signal(SIGTERM, count_signal);
    puts("ready");
    fflush(stdout);
    while (!signal_count)
        usleep(1000);
    for (int i = 0; i < 30; i++)
        usleep(10000);
    printf("signals: %d\n", signal_count);
}

/* Runs the rest of its arguments where nobody may look into another process. */
PART void without_ptrace(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ptrace, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_readv, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, code});
    execv(arguments[2], arguments + 2);
}

int main(int argc, char **argv)
{
    arguments = argv;
    ((void (*)(void))dlsym(RTLD_DEFAULT, argv[1]))();
    return 0;
}
