/* Each function whose name starts with `bad_` makes one use of an uninitialised value. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <valgrind/memcheck.h>

#define APART __attribute__((noinline))
#define HIDE(x) __asm__ volatile("" : "+r"(x))
#define SHOW(p) __asm__ volatile("" : : "r"(p) : "memory")

static volatile long decisions;

static inline __attribute__((always_inline)) void decide(long value)
{
    if (value == 12345)
        decisions++;
}

APART static char *unset(size_t bytes)
{
    char *block = malloc(bytes);
    HIDE(block);
    return block;
}

APART static char *unended_text(void)
{
    char *text = calloc(1, 40);
    memcpy(text, "abc", 3);
    VALGRIND_MAKE_MEM_UNDEFINED(text + 3, 1);
    return text;
}

APART static size_t unset_zero(void)
{
    size_t zero = 0;
    VALGRIND_MAKE_MEM_UNDEFINED(&zero, sizeof zero);
    return zero;
}

APART void bad_strlen(void)
{
    decide(strlen(unended_text()));
}

APART void bad_strcpy(void)
{
    char to[50];
    SHOW(strcpy(to, unended_text()));
}

APART void bad_memcmp(void)
{
    size_t bytes = 5;
    HIDE(bytes);
    decide(memcmp(unended_text(), "abc\0\0", bytes));
}

APART void bad_memcpy_size(void)
{
    char to[9];
    SHOW(memcpy(to, "abc", unset_zero()));
}

APART void bad_memset_value(void)
{
    char to[99];
    size_t bytes = sizeof to;
    HIDE(bytes);
    SHOW(memset(to, *unset(1), bytes));
    if (to[50])
        decisions++;
}

APART void bad_malloc_size(void)
{
    SHOW(malloc(unset_zero() + 8));
}

APART void bad_bit_field(void)
{
    struct switches {
        unsigned set : 3, never : 2, also_set : 3;
    } *switches = malloc(sizeof *switches);
    HIDE(switches);
    switches->set = switches->also_set = 1;
    SHOW(switches);
    decide(switches->set * 12345 + switches->also_set);
    if (switches->never)
        decisions++;
}

/* The second test would let the first one matter. */
APART void bad_first_of_two_tests(void)
{
    char *optional = unset(9);
    optional[8] = true;
    __asm__ volatile("cmpl $5, (%1); jne 1f; cmpb $0, 8(%1); je 1f; incq %0; 1:"
                     : "+m"(decisions)
                     : "r"(optional)
                     : "memory");
}

/* Both ways meet, but with another count. */
APART void bad_detour_that_counts(void)
{
    char *optional = unset(9);
    long count = 0;
    optional[8] = false;
    __asm__ volatile("cmpl $5, (%1); jne 1f; add $1, %0; cmpb $0, 8(%1); je 1f; ud2; 1:"
                     : "+r"(count)
                     : "r"(optional)
                     : "memory");
    decisions += count;
}

APART void bad_vector_beyond_the_block(void)
{
    char *block = calloc(1, 9);
    unsigned found;
    __asm__ volatile("pxor %%xmm0, %%xmm0; pcmpeqb (%1), %%xmm0; pmovmskb %%xmm0, %0"
                     : "=r"(found)
                     : "r"(block)
                     : "xmm0", "memory");
    if (found >> 12)
        decisions++;
}

APART void bad_check_request(void)
{
    char *block = unset(8);
    memset(block, 0, 5);
    printf("checked %d\n", VALGRIND_CHECK_MEM_IS_DEFINED(block, 5) == 0 &&
                               VALGRIND_CHECK_MEM_IS_DEFINED(block, 8) == (uintptr_t)block + 5);
}

APART void bad_set_bits(void)
{
    uint8_t byte = 0, bits = 0x10, read[2] = {0};
    unsigned results = VALGRIND_SET_VBITS(&byte, &bits, 1);
    results += VALGRIND_GET_VBITS(&byte, read, 1);
    results += VALGRIND_GET_VBITS(unset(1), read + 1, 1);
    printf("bits %x %x, results %u, forbidden %u\n", read[0], read[1], results,
           VALGRIND_GET_VBITS(unset(1), read, 2));
    if (byte & 0x0f)
        decisions++;
    SHOW(&byte);
    if (byte & 0x10)
        decisions++;
}

/* The second test would send both ways to one place, but it looks where the unset index says. */
APART void bad_index_out_of_range(void)
{
    static const int table[4];
    long *index = (long *)unset(sizeof *index);
    *index ^= 1000;
    __asm__ volatile(
        "mov (%0), %%rax; cmp $4, %%rax; jae 1f; cmpl $7, -4000(%1, %%rax, 4); jne 1f\n"
        "incq %2; 1:"
        :
        : "r"(index), "r"(table), "m"(decisions)
        : "rax", "memory");
}

APART void bad_piece_of_a_pool(void)
{
    char *pool = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    VALGRIND_MALLOCLIKE_BLOCK(pool, 16, 0, true);
    VALGRIND_MALLOCLIKE_BLOCK(pool + 64, 16, 0, false);
    decide(*(long *)pool);
    memset(pool + 64, 0, 8);
    VALGRIND_RESIZEINPLACE_BLOCK(pool + 64, 16, 32, 0);
    decide(*(long *)(pool + 64));
    decide(*(long *)(pool + 72));
    VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(pool + 64, 32);
    decide(*(long *)(pool + 88));
}

int main(void)
{
    bad_strlen();
    bad_strcpy();
    bad_memcmp();
    bad_memcpy_size();
    bad_memset_value();
    bad_malloc_size();
    bad_bit_field();
    bad_first_of_two_tests();
    bad_detour_that_counts();
    bad_vector_beyond_the_block();
    bad_check_request();
    bad_set_bits();
    bad_index_out_of_range();
    bad_piece_of_a_pool();
    return 0;
}
