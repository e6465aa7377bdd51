/* Pools and custom allocators, described with Valgrind's requests. Each argument names a case. */
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <valgrind/memcheck.h>

#include "cases.h"

#define APART __attribute__((noinline)) static
#define TOUCH(address) (*(volatile char *)(address) = 1)

static char name, other_name;
static void *volatile held[8];

APART char *mapped(size_t bytes)
{
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

APART void *piece(char *address, size_t bytes)
{
    VALGRIND_MALLOCLIKE_BLOCK(address, bytes, 0, 1);
    return address;
}

APART void *chunk(void *pool, char *address, size_t bytes)
{
    VALGRIND_MEMPOOL_ALLOC(pool, address, bytes);
    return address;
}

CASE(hold_a_block)
{
    held[7] = malloc(1);
}

/* As a GObject with private data is. */
CASE(held_from_the_middle)
{
    held[0] = piece((char *)calloc(1, 128) + 48, 80);
}

/* One of each verdict, with a block of malloc's behind a held piece and behind a lost one. */
static void all_verdicts(char *arena, void *(*carve)(char *, size_t))
{
    void **kept = carve(arena + 64, 24), **lost = carve(arena + 128, 40);
    kept[0] = malloc(101);
    lost[0] = carve(arena + 256, 17);
    lost[1] = malloc(102);
    held[1] = kept;
    held[2] = (char *)carve(arena + 512, 50) + 5;
    carve(arena + 1001, 1);
    held[3] = carve(arena + 1002, 2);
}

APART void *from_pool(char *address, size_t bytes)
{
    return chunk(&name, address, bytes);
}

CASE(pieces_of_malloc)
{
    all_verdicts(held[0] = calloc(1, 4096), piece);
}

CASE(pieces_of_a_mapping)
{
    all_verdicts(held[0] = mapped(4096), piece);
}

CASE(pool_in_malloc)
{
    VALGRIND_CREATE_MEMPOOL(&name, 0, 1);
    all_verdicts(held[0] = calloc(1, 1 << 20), from_pool);
}

CASE(pool_in_a_global)
{
    static _Alignas(16) char arena[4096];
    VALGRIND_CREATE_MEMPOOL(&name, 0, 1);
    all_verdicts(arena, from_pool);
}

CASE(freed_piece_holds_nothing)
{
    void **first = piece(mapped(4096) + 16, 16);
    *first = malloc(103);
    VALGRIND_FREELIKE_BLOCK(first, 0);
}

CASE(empty_pool_is_a_block)
{
    char *arena = malloc(500);
    VALGRIND_FREELIKE_BLOCK(piece(arena + 16, 16), 0);
}

CASE(red_zones)
{
    char *arena = mapped(4096);
    VALGRIND_CREATE_MEMPOOL(&name, 8, 0);
    char *block = chunk(&name, arena + 64, 10);
    TOUCH(block + 9);
    TOUCH(block + 10);
    TOUCH(block - 8);
    VALGRIND_MEMPOOL_FREE(&name, block);
    TOUCH(block + 1);
    VALGRIND_MALLOCLIKE_BLOCK(arena + 1024, 20, 4, 0);
    TOUCH(arena + 1024 + 23);
    TOUCH(arena + 1024 + 24);
    VALGRIND_FREELIKE_BLOCK(arena + 1024, 4);
    TOUCH(arena + 1024);
    VALGRIND_DESTROY_MEMPOOL(&name);
}

CASE(zeroed_or_not)
{
    char *arena = mapped(4096);
    VALGRIND_CREATE_MEMPOOL(&name, 0, 1);
    VALGRIND_CREATE_MEMPOOL(&other_name, 0, 0);
    VALGRIND_MALLOCLIKE_BLOCK(arena + 64, 8, 0, 0);
    printf("%d\n", VALGRIND_CHECK_MEM_IS_DEFINED(chunk(&name, arena, 8), 8) != 0);
    printf("%d\n", VALGRIND_CHECK_MEM_IS_DEFINED(chunk(&other_name, arena + 32, 8), 8) != 0);
    printf("%d\n", VALGRIND_CHECK_MEM_IS_DEFINED(arena + 64, 8) != 0);
    VALGRIND_FREELIKE_BLOCK(arena + 64, 0);
    VALGRIND_DESTROY_MEMPOOL(&name);
    VALGRIND_DESTROY_MEMPOOL(&other_name);
}

static void fill_superblock(unsigned flags, bool frees)
{
    char *arena = mapped(8192);
    VALGRIND_CREATE_MEMPOOL_EXT(&name, 0, 0, flags);
    held[0] = chunk(&name, arena, 4096);
    for (int i = 1; i < 9; i++)
        piece(arena + 64 * i, 32);
    piece(arena + 5000, 7);
    if (frees)
        VALGRIND_MEMPOOL_FREE(&name, held[0]);
}

CASE(auto_free)
{
    fill_superblock(VALGRIND_MEMPOOL_METAPOOL | VALGRIND_MEMPOOL_AUTO_FREE, true);
    TOUCH((char *)held[0] + 65);
}

CASE(metapool_freed)
{
    fill_superblock(VALGRIND_MEMPOOL_METAPOOL, true);
}

CASE(metapool_live)
{
    char *arena = mapped(8192);
    VALGRIND_CREATE_MEMPOOL_EXT(&name, 0, 0, VALGRIND_MEMPOOL_METAPOOL);
    held[0] = chunk(&name, arena, 4096);
    piece(arena + 64, 32);
    held[1] = piece(arena + 128, 33);
}

CASE(trim)
{
    char *arena = mapped(4096);
    VALGRIND_CREATE_MEMPOOL(&name, 0, 0);
    chunk(&name, arena, 16);
    chunk(&name, arena + 256, 30);
    chunk(&name, arena + 2048, 16);
    VALGRIND_MEMPOOL_TRIM(&name, arena + 64, 1024);
    TOUCH(arena + 256);
    TOUCH(arena + 1);
    TOUCH(arena + 2050);
}

/* Memcheck gives such pieces sizes that its manual does not. */
CASE(trim_through)
{
    char *arena = mapped(4096);
    VALGRIND_CREATE_MEMPOOL(&name, 0, 0);
    chunk(&name, arena, 128);
    chunk(&name, arena + 1024, 128);
    VALGRIND_MEMPOOL_TRIM(&name, arena + 100, 1000);
    TOUCH(arena + 100);
    TOUCH(arena + 1099);
    TOUCH(arena + 99);
    TOUCH(arena + 1100);
}

CASE(change_and_move)
{
    char *arena = mapped(4096);
    VALGRIND_CREATE_MEMPOOL(&name, 0, 0);
    memset(chunk(&name, arena, 32), 1, 32);
    VALGRIND_MEMPOOL_CHANGE(&name, arena, arena + 256, 64);
    memcpy(arena + 256, arena, 32);
    VALGRIND_MOVE_MEMPOOL(&name, &other_name);
    printf("%u %u\n", VALGRIND_MEMPOOL_EXISTS(&name), VALGRIND_MEMPOOL_EXISTS(&other_name));
    VALGRIND_MEMPOOL_FREE(&other_name, chunk(&other_name, arena + 512, 8));
    VALGRIND_MEMPOOL_FREE(&other_name, arena + 3000);
}

CASE(resize)
{
    char *block = mapped(4096) + 64;
    VALGRIND_MALLOCLIKE_BLOCK(block, 33, 8, 1);
    VALGRIND_RESIZEINPLACE_BLOCK(block, 33, 44, 8);
    printf("%td\n", (char *)VALGRIND_CHECK_MEM_IS_DEFINED(block, 44) - block);
    TOUCH(block + 44);
    VALGRIND_RESIZEINPLACE_BLOCK(block, 44, 10, 8);
    TOUCH(block + 10);
    VALGRIND_RESIZEINPLACE_BLOCK(block, 44, 20, 8);
    VALGRIND_RESIZEINPLACE_BLOCK(block, 10, 0, 8);
}

CASE(resize_malloc)
{
    char *block = malloc(100);
    VALGRIND_RESIZEINPLACE_BLOCK(block, 100, 60, 0);
    TOUCH(block + 60);
    VALGRIND_RESIZEINPLACE_BLOCK(block, 60, 70, 0);
    TOUCH(block + 60);
}

CASE(mismatches)
{
    char *block = malloc(12);
    VALGRIND_FREELIKE_BLOCK(block, 0);
    TOUCH(block);
    VALGRIND_FREELIKE_BLOCK(NULL, 0);
    char *arena = mapped(4096);
    free(piece(arena + 16, 13));
    VALGRIND_FREELIKE_BLOCK(arena + 16, 0);
}

CASE(no_such_pool)
{
    char *arena = mapped(4096), *pool = malloc(9);
    VALGRIND_MEMPOOL_ALLOC(pool, arena, 8);
    VALGRIND_MEMPOOL_FREE(pool, arena);
    VALGRIND_DESTROY_MEMPOOL(pool);
    free(pool);
}

CASE(forked)
{
    piece(mapped(4096) + 16, 21);
    held[0] = piece(mapped(4096) + 16, 22);
    wipe_stack();
    if (fork() == 0) {
        VALGRIND_FREELIKE_BLOCK(held[0], 0);
        exit(0);
    }
    wait(NULL);
}

static void *churn(void *pool)
{
    char *arena = mapped(1 << 20);
    VALGRIND_CREATE_MEMPOOL(pool, 0, 0);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 5000; i++)
            chunk(pool, arena + 24 * i, 20);
        for (int i = round == 2; i < 5000; i++)
            VALGRIND_MEMPOOL_FREE(pool, arena + 24 * (i * 7 % 5000));
    }
    return *(void **)pool = arena;
}

CASE(threads)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, churn, (void *)&held[i]);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}
