/* Patterns of accesses and branches, one to a function, for comparing with Cachegrind.
 *
 * It has no libc and a stack of its own, so if it is linked at a fixed address, both tools see the
 * same addresses from the first instruction on. With -DHOSTED it is an ordinary program. */
#include <immintrin.h>
#include <stddef.h>
#include <stdint.h>

#define CASE __attribute__((noipa)) static
#define KEEP(value) __asm__ volatile("" : "+r"(value))

enum {
    PAGE = 4096,
    BYTES = 1 << 20,
    SIDE = 256,
    ROUNDS = 20000,
};

struct record {
    long key, a, b, c, d;
};

static _Alignas(PAGE) unsigned char first[BYTES], second[BYTES], third[2 * BYTES];
static volatile long sink;
static uint64_t seed = 1;

static inline __attribute__((always_inline)) uint32_t next_random(void)
{
    seed = seed * 6364136223846793005 + 1442695040888963407;
    return seed >> 33;
}

CASE void by_rows(void)
{
    volatile int(*matrix)[SIDE] = (void *)first;
    for (int i = 0; i < SIDE; i++)
        for (int k = 0; k < SIDE; k++)
            sink = matrix[i][k];
}

CASE void by_columns(void)
{
    volatile int(*matrix)[SIDE] = (void *)first;
    for (int k = 0; k < SIDE; k++)
        for (int i = 0; i < SIDE; i++)
            matrix[i][k] = i;
}

CASE void at_random(void)
{
    for (int i = 0; i < ROUNDS; i++)
        sink = first[next_random() % BYTES] + first[next_random() % (BYTES / 32)];
}

/* The first line stays only if a hit makes it the latest again. */
CASE void one_hot_line(void)
{
    volatile unsigned char *set = first;
    KEEP(set);
    for (int i = 0; i < ROUNDS / 10; i++)
        sink = set[0] + set[PAGE] + set[2 * PAGE] + set[3 * PAGE] + set[4 * PAGE] + set[8] +
               set[5 * PAGE] + set[6 * PAGE] + set[7 * PAGE] + set[8 * PAGE] + set[16] +
               set[9 * PAGE];
}

/* These lines all want one entry of the table that finds a line. */
CASE void far_strides(void)
{
    for (int i = 0; i < ROUNDS; i++)
        sink = third[next_random() % 8 * (BYTES / 4)] + first[next_random() % 4 * (BYTES / 4)];
}

CASE void straddling(void)
{
    for (int i = 0; i < ROUNDS; i++) {
        uint64_t word;
        __builtin_memcpy(&word, first + next_random() % (BYTES / 128) * 64 + 57 + i % 7,
                         sizeof word);
        sink = word;
        _mm_storeu_si128((void *)(second + next_random() % (BYTES / 16)), _mm_set1_epi32(i));
    }
}

CASE void updates(void)
{
    for (int i = 0; i < ROUNDS; i++)
        __asm__ volatile("incl %0" : "+m"(((int *)first)[next_random() % (BYTES / 4)]));
}

CASE void neighbours(void)
{
    for (int i = 0; i < ROUNDS; i++) {
        volatile struct record *record =
            (struct record *)first + next_random() % (BYTES / sizeof *record);
        record->d = record->key + record->b;
        record->a = record->c;
    }
}

CASE void repeats(void)
{
    for (int i = 0; i < 60; i++) {
        void *to = second + next_random() % 999, *from = first + next_random() % 999;
        size_t count = next_random() % 9000;
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
        count = next_random() % 2000;
        __asm__ volatile("rep stosq" : "+D"(to), "+c"(count) : "a"(0L) : "memory");
        count = next_random() % 2000;
        __asm__ volatile("std; rep movsl; cld" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
    }
}

CASE void comparing_repeats(void)
{
    third[700] = 1;
    for (int i = 0; i < 300; i++) {
        void *left = third + BYTES, *right = third + next_random() % 700;
        size_t count = next_random() % 700;
        __asm__ volatile("repe cmpsb" : "+D"(left), "+S"(right), "+c"(count) : : "memory", "cc");
        right = third + next_random() % 700;
        count = next_random() % 700;
        __asm__ volatile("repne scasb" : "+D"(right), "+c"(count) : "a"(1) : "memory", "cc");
    }
}

CASE void loop_instruction(void)
{
    for (int i = 0; i < ROUNDS / 10; i++) {
        size_t count = next_random() % 12;
        __asm__ volatile("jrcxz 2f; 1: nop; nop; movq %%rcx, %1; loop 1b; 2:"
                         : "+c"(count), "=m"(sink));
    }
}

CASE long recursing(int depth)
{
    volatile char frame[200];
    frame[depth % 200] = 1;
    long sum = depth ? recursing(depth - 1) + frame[depth % 200] : 0;
    KEEP(sum);
    return sum;
}

CASE void deep_stack(void)
{
    for (int i = 0; i < 40; i++)
        sink = recursing(next_random() % 600);
}

CASE void coin_flips(void)
{
    for (int i = 0; i < ROUNDS; i++) {
        if (next_random() % 2)
            sink = 1;
        if (next_random() % 16 == 0)
            sink = 2;
    }
}

CASE void rhythms(void)
{
    for (int i = 0; i < ROUNDS; i++) {
        if (i % 3 == 0)
            sink = 1;
        if (i % 11 < 5)
            sink = 2;
    }
}

#define FILLER(number)                                           \
    CASE void filler_##number(void)                              \
    {                                                            \
        __asm__ volatile(".rept 900; lea 1(%%rax), %%rax; nop; " \
                         "lea 1000(%%rax), %%rax; .endr" ::      \
                             : "rax");                           \
    }
FILLER(0)
FILLER(1)
FILLER(2)
FILLER(3)
FILLER(4)

CASE void much_code(void)
{
    static void (*const fillers[])(void) = {filler_0, filler_1, filler_2, filler_3, filler_4};
    for (int i = 0; i < 200; i++)
        fillers[next_random() % 5]();
}

CASE void switching(void)
{
    for (int i = 0; i < ROUNDS; i++)
        switch (next_random() % 8 * (i % 4 == 0)) {
#define ARM(number)    \
    case number:       \
        sink = number; \
        KEEP(i);       \
        break;
            ARM(0) ARM(1) ARM(2) ARM(3) ARM(4) ARM(5) ARM(6)
        }
}

int main(void)
{
    by_rows();
    by_columns();
    at_random();
    one_hot_line();
    far_strides();
    straddling();
    updates();
    neighbours();
    repeats();
    comparing_repeats();
    loop_instruction();
    deep_stack();
    coin_flips();
    rhythms();
    much_code();
    switching();
    return 0;
}

#ifndef HOSTED
__asm__(".bss; .balign 4096; .skip 262144; stack_end:\n"
        ".text; .globl _start; _start: mov $stack_end, %esp; call main\n"
        "mov %eax, %edi; mov $231, %eax; syscall");
#endif
