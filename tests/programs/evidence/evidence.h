/* What the programs in this folder share. A block's size says what its verdict must be. The sizes
 * are ones that glibc does not round up, so that an untouched process has the same totals. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define APART __attribute__((noinline))

enum {
    LOST_BYTES = 1000,
    KEPT_BYTES = 20008
};

static void *volatile sink;

static inline bool is(const char *word, const char *wanted)
{
    return strcmp(word, wanted) == 0;
}

static inline void require(bool condition, const char *what)
{
    if (!condition) {
        perror(what);
        _exit(77);
    }
}

static inline void *map(size_t bytes, int flags, int file)
{
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, file, 0);
    require(start != MAP_FAILED, "mmap");
    return start;
}

/* A register may keep any value for long, which is not what these programs are about. */
APART static void clear_registers(void)
{
    __asm__ volatile("xor %%eax, %%eax\n xor %%ecx, %%ecx\n xor %%edx, %%edx\n xor %%esi, %%esi\n"
                     "xor %%edi, %%edi\n xor %%r8d, %%r8d\n xor %%r9d, %%r9d\n xor %%r10d, %%r10d\n"
                     :
                     :
                     : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10");
}

/* Leaves the address all over a frame that is about to die. */
APART static void lose_here(void)
{
    void *volatile copies[40];
    copies[0] = malloc(LOST_BYTES);
    for (int i = 1; i < 32; i++)
        copies[i] = copies[0];
    clear_registers();
}

/* The same, too deep for the frames that come later to lie over it. */
APART static void lose(void)
{
    volatile char room[6000];
    room[0] = 0;
    lose_here();
    room[1] = room[0];
}

APART static void scrub(void)
{
    volatile uint64_t room[2000];
    for (int i = 0; i < 2000; i++)
        room[i] = 0;
    (void)room;
}

/* Leaves the address in *@place and nowhere else. */
APART static void keep_here(void *volatile *place)
{
    *place = malloc(KEPT_BYTES);
}

static inline void keep(void *volatile *place)
{
    keep_here(place);
    scrub();
    clear_registers();
}

/* Waits to be looked at, and ends with the caller's frames still alive. */
APART __attribute__((noreturn)) static void finish(void)
{
    char letter;
    require(write(1, "ready\n", 6) == 6 && read(0, &letter, 1) >= 0, "finish");
    exit(0);
}
