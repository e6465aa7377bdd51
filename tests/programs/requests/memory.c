/* The requests of memcheck.h that mark, name and test memory. Each argument names a case. */
#include <pthread.h>
#include <setjmp.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <valgrind/memcheck.h>

#include "cases.h"

#define APART __attribute__((noinline)) static
#define TOUCH(address) (*(volatile char *)(address) = 1)

static volatile char seen;

/* Prints the offset of the first byte at fault, or -1. */
#define ASK(request, start, bytes)                                        \
    do {                                                                  \
        char *found = (char *)request(start, bytes);                      \
        printf("%td\n", found ? found - (char *)(start) : (ptrdiff_t)-1); \
    } while (0)

CASE(heap_ranges)
{
    char *block = malloc(16), *freed = malloc(8);
    free(freed);
    memset(block, 0, 10);
    ASK(VALGRIND_CHECK_MEM_IS_ADDRESSABLE, block, 16);
    ASK(VALGRIND_CHECK_MEM_IS_ADDRESSABLE, block, 17);
    ASK(VALGRIND_CHECK_MEM_IS_ADDRESSABLE, freed, 8);
    ASK(VALGRIND_CHECK_MEM_IS_ADDRESSABLE, freed, 0);
    ASK(VALGRIND_CHECK_MEM_IS_DEFINED, block, 10);
    ASK(VALGRIND_CHECK_MEM_IS_DEFINED, block, 20);
    free(block);
}

CASE(mapped_ranges)
{
    char *pages = mmap(NULL, 3 * 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bits[8];
    munmap(pages + 4096, 4096);
    ASK(VALGRIND_CHECK_MEM_IS_ADDRESSABLE, pages, 4096);
    ASK(VALGRIND_CHECK_MEM_IS_ADDRESSABLE, pages + 100, 3 * 4096 - 100);
    ASK(VALGRIND_CHECK_MEM_IS_DEFINED, pages + 4090, 20);
    ASK(VALGRIND_CHECK_MEM_IS_ADDRESSABLE, (char *)16, 1);
    printf("%u\n", VALGRIND_GET_VBITS(pages + 4096, bits, 8));
}

APART void forbid_own_array(void)
{
    char array[64] = "";
    VALGRIND_MAKE_MEM_NOACCESS(array + 16, 16);
    ASK(VALGRIND_CHECK_MEM_IS_ADDRESSABLE, array, 64);
    TOUCH(array + 15);
    TOUCH(array + 16);
}

APART void forbid_for_caller(char *array)
{
    VALGRIND_MAKE_MEM_NOACCESS(array + 8, 8);
}

APART void use_much_stack(void)
{
    volatile char bytes[2048];
    for (int i = 0; i < 2048; i++)
        bytes[i] = 1;
    ASK(VALGRIND_CHECK_MEM_IS_DEFINED, bytes, sizeof bytes);
}

APART char *dead_address(void)
{
    char array[1024], *volatile address = array;
    TOUCH(address);
    return address;
}

CASE(stack_ranges)
{
    char array[32] = "";
    int unset;
    forbid_own_array();
    use_much_stack();
    forbid_for_caller(array);
    use_much_stack();
    seen = *(volatile char *)(array + 9);
    VALGRIND_MAKE_MEM_DEFINED(array, sizeof array);
    TOUCH(array + 9);
    ASK(VALGRIND_CHECK_MEM_IS_DEFINED, &unset, sizeof unset);
    char *dead = dead_address();
    ASK(VALGRIND_CHECK_MEM_IS_ADDRESSABLE, dead, 8);
}

static jmp_buf way_out;

APART void forbid_and_jump(void)
{
    char array[256];
    VALGRIND_MAKE_MEM_NOACCESS(array, sizeof array);
    longjmp(way_out, 1);
}

CASE(frame_left_by_a_jump)
{
    if (!setjmp(way_out))
        forbid_and_jump();
    use_much_stack();
}

CASE(marks)
{
    unsigned char *block = calloc(1, 16), bits[16];
    printf("%ld\n", (long)VALGRIND_MAKE_MEM_UNDEFINED(block, 8));
    printf("%ld\n", (long)VALGRIND_MAKE_MEM_NOACCESS(block + 4, 2));
    printf("%ld\n", (long)VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(block + 2, 5));
    printf("%u\n", VALGRIND_GET_VBITS(block, bits, 16));
    printf("%ld\n", (long)VALGRIND_MAKE_MEM_DEFINED(block + 4, 2));
    printf("%u\n", VALGRIND_SET_VBITS(block + 12, "\x0f", 1));
    printf("%u\n", VALGRIND_GET_VBITS(block, bits, 16));
    for (int i = 0; i < 16; i++)
        printf("%02x", bits[i]);
    free(block);
}

CASE(names)
{
    char *block = malloc(200), label[] = "ring <buffer>";
    long first = VALGRIND_CREATE_BLOCK(block + 40, 30, label);
    long second = VALGRIND_CREATE_BLOCK(block + 150, 8, "tail");
    label[0] = 'X';
    VALGRIND_MAKE_MEM_NOACCESS(block, 200);
    TOUCH(block + 43);
    TOUCH(block + 72);
    printf("%ld %ld %ld\n", first, second, (long)VALGRIND_CREATE_BLOCK(block, 0, "none"));
    printf("%ld\n", (long)VALGRIND_DISCARD(first));
    printf("%ld %ld\n", (long)VALGRIND_DISCARD(first), (long)VALGRIND_DISCARD(99));
    TOUCH(block + 44);
    printf("%ld\n", (long)VALGRIND_CREATE_BLOCK(block, 1, "again"));
    free(block);
}

static void *touch_elsewhere(void *address)
{
    TOUCH(address);
    return NULL;
}

CASE(disabling)
{
    char *block = malloc(400);
    free(block);
    VALGRIND_ENABLE_ERROR_REPORTING;
    VALGRIND_DISABLE_ERROR_REPORTING;
    VALGRIND_DISABLE_ERROR_REPORTING;
    TOUCH(block);
    VALGRIND_ENABLE_ERROR_REPORTING;
    TOUCH(block + 1);
    pthread_t thread;
    pthread_create(&thread, NULL, touch_elsewhere, block + 2);
    pthread_join(thread, NULL);
    VALGRIND_ENABLE_ERROR_REPORTING;
    TOUCH(block + 3);
    printf("%u\n", VALGRIND_COUNT_ERRORS);

    for (int i = 0; i < 100; i++)
        VALGRIND_DISABLE_ADDR_ERROR_REPORTING_IN_RANGE(block + 4 * i, 3);
    VALGRIND_ENABLE_ADDR_ERROR_REPORTING_IN_RANGE(block + 397, 1);
    for (int i = 0; i < 100; i++)
        TOUCH(block + 4 * i + 2);
    TOUCH(block + 397);
    for (volatile int i = 0; i < 5; i++)
        TOUCH(block + 7);
    printf("%lu\n", (long)VALGRIND_ENABLE_ADDR_ERROR_REPORTING_IN_RANGE(block, 400));
    printf("%u\n", VALGRIND_COUNT_ERRORS);
}
