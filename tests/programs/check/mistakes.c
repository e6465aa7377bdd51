/* One mistake, or one trap for a checker, for each name on the command line. */
#include <errno.h>
#include <immintrin.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

#define CASE __attribute__((noipa)) static void
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

__attribute__((noipa)) static void *hide(void *pointer)
{
    return pointer;
}

__attribute__((noipa)) static char *make(size_t size)
{
    return memset(hide(malloc(size)), 'x', size);
}

__attribute__((noipa)) static void *drop(void *block)
{
    free(hide(block));
    return block;
}

CASE unrolled(void)
{
    volatile char *block = make(10);
#pragma GCC unroll 4
    for (int i = 0; i < 22; i++)
        block[i] = 0;
    drop((void *)block);
}

CASE unterminated(void)
{
    char *text = make(5);
    printf("%zu\n", strlen(text));
    drop(text);
}

CASE other_thread(void)
{
    pthread_t thread;
    char *block = make(24);
    pthread_create(&thread, NULL, drop, block);
    pthread_join(thread, NULL);
    KEEP(block[3]);
}

CASE bad_frees(void)
{
    static char global[16];
    char local[16], *block = make(40);
    drop(block + 8);
    drop(local);
    drop(global);
    drop(block);
    KEEP(realloc(hide(block), 80));
}

CASE overlap(void)
{
    char *block = make(40);
    KEEP(memmove(block, hide(block + 4), 20));
    KEEP(memcpy(block, hide(block), 20));
    KEEP(memcpy(block, hide(block + 20), 20));
    KEEP(memcpy(block, hide(block + 4), 20));
    drop(block);
}

CASE buffers(void)
{
    int ends[2];
    KEEP(pipe(ends));
    KEEP(writev(ends[1], &(struct iovec){drop(make(9)), 9}, 1));
    KEEP(write(ends[1], hide((void *)0x1000), 4));
}

CASE null_write(void)
{
    ((int *)hide(NULL))[2] = 1;
}

CASE impossible_read(void)
{
    KEEP(*(long *)hide((void *)0xdeadbeefdeadbee8));
}

CASE null_strlen(void)
{
    KEEP(strlen(hide(NULL)));
}

CASE null_call(void)
{
    ((void (*)(void))hide(NULL))();
    KEEP(0);
}

CASE huge_freed(void)
{
    KEEP(*(char *)drop(hide(malloc(100 << 20))));
}

CASE aligned(void)
{
    char *block = hide(aligned_alloc(4096, 100));
    printf("%d\n", (int)((uintptr_t)block % 4096));
    block[-1] = 1;
    drop(block);
}

CASE far_past(void)
{
    char *block = make(600);
    KEEP(block[700]);
    drop(block);
}

CASE long_ago(void)
{
    char *block = drop(make(100));
    for (int i = 0; i < 10000; i++)
        drop(make(1000));
    KEEP(*block);
}

CASE partial_loads(void)
{
    char *block = make(20);
    KEEP(_mm_movemask_epi8(_mm_load_si128((__m128i *)(block + 16))));
    KEEP(*(long *)(block + 16));
    drop(block);
}

__attribute__((target("avx2"))) CASE masked(void)
{
    int *block = (int *)make(12);
    _mm256_maskstore_epi32(block, _mm256_setr_epi32(-1, -1, -1, 0, 0, 0, 0, 0),
                           _mm256_set1_epi32(1));
    KEEP(block);
    _mm256_maskstore_epi32(block, _mm256_setr_epi32(0, 0, 0, 0, -1, 0, 0, 0), _mm256_set1_epi32(1));
    drop(block);
}

CASE forked(void)
{
    char *block = drop(make(7));
    if (fork() == 0) {
        *block = 1;
        _exit(0);
    }
    wait(NULL);
}

CASE killed(void)
{
    char *block = drop(make(7));
    for (int i = 0; i < 3; i++)
        *(char *)hide(block) = 1;
    raise(SIGKILL);
}

CASE contracts(void)
{
    void *block = NULL;
    volatile size_t huge = SIZE_MAX / 2;
    printf("%d %d %d\n", !hide(malloc(huge)) && errno == ENOMEM, !hide(calloc(huge, 4)),
           posix_memalign(&block, 24, 8) == EINVAL);
    block = make(30);
    printf("%d %c\n", !realloc(hide(block), huge), *(char *)block);
    printf("%d\n", malloc_usable_size(block) >= 30);
    memset(block, 0, malloc_usable_size(block));
    printf("%d\n", !realloc(hide(block), 0));
    drop(hide(malloc(0)));
}

CASE pool(void)
{
    char *arena = make(4096);
    printf("%d\n", RUNNING_ON_VALGRIND);
    VALGRIND_CREATE_MEMPOOL(arena, 16, 0);
    VALGRIND_MAKE_MEM_NOACCESS(arena, 4096);
    VALGRIND_MEMPOOL_ALLOC(arena, arena + 32, 10);
    arena[32 + 9] = 1;
    KEEP(arena);
    arena[32 + 10] = 1;
    VALGRIND_MEMPOOL_FREE(arena, arena + 32);
    KEEP(arena[32]);
    VALGRIND_MEMPOOL_FREE(arena, arena + 32);
    VALGRIND_DESTROY_MEMPOOL(arena);
    drop(arena);
}

CASE own_allocator(void)
{
    char *arena = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    VALGRIND_MALLOCLIKE_BLOCK(arena + 64, 33, 8, 0);
    VALGRIND_RESIZEINPLACE_BLOCK(arena + 64, 33, 44, 8);
    arena[64 + 43] = 1;
    arena[64 - 1] = 1;
}

CASE no_access(void)
{
    static volatile char global[64];
    VALGRIND_MAKE_MEM_NOACCESS(global + 10, 3);
    global[9] = global[13] = 1;
    global[12] = 1;
    VALGRIND_DISABLE_ERROR_REPORTING;
    global[11] = 1;
    VALGRIND_ENABLE_ERROR_REPORTING;
    VALGRIND_MAKE_MEM_DEFINED(global, sizeof global);
    global[10] = 1;
    printf("%u\n", VALGRIND_COUNT_ERRORS);
}

static void *spin(void *started)
{
    char *block = make(777);
    *(volatile int *)started = 1;
    for (;;)
        KEEP(block[1]);
    return NULL;
}

CASE busy_thread(void)
{
    static volatile int started;
    pthread_t thread;
    pthread_create(&thread, NULL, spin, (void *)&started);
    while (!started)
        ;
    KEEP(make(555));
}

CASE waits(void)
{
    char byte;
    KEEP(write(STDOUT_FILENO, "ready\n", 6));
    KEEP(read(STDIN_FILENO, &byte, 1));
}

int main(int argc, char **argv)
{
#define RUN(name)                    \
    if (strcmp(argv[i], #name) == 0) \
    name()
    for (int i = 1; i < argc; i++) {
        RUN(unrolled);
        RUN(unterminated);
        RUN(other_thread);
        RUN(bad_frees);
        RUN(overlap);
        RUN(buffers);
        RUN(null_write);
        RUN(impossible_read);
        RUN(null_strlen);
        RUN(null_call);
        RUN(huge_freed);
        RUN(aligned);
        RUN(far_past);
        RUN(long_ago);
        RUN(partial_loads);
        RUN(masked);
        RUN(forked);
        RUN(killed);
        RUN(waits);
        RUN(contracts);
        RUN(pool);
        RUN(own_allocator);
        RUN(no_access);
        RUN(busy_thread);
    }
    return 0;
}
