/* The requests of valgrind.h that every tool serves. Each argument names a case. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <valgrind/valgrind.h>

#include "cases.h"

CASE(identity)
{
    printf("running %u\n", RUNNING_ON_VALGRIND);
#ifdef VALGRIND_GET_TOOLNAME
    char name[32] = "none at all", brief[4] = "";
    unsigned needed = VALGRIND_GET_TOOLNAME(NULL, 0), got = VALGRIND_GET_TOOLNAME(name, 32);
    unsigned cut = VALGRIND_GET_TOOLNAME(brief, sizeof brief);
    printf("%s %s %u %u %u %u\n", name, brief, needed, got, cut, VALGRIND_REPLACES_MALLOC);
#endif
}

static long none(long thread)
{
    return thread;
}

static long one(long thread, long a)
{
    return 2 * a + RUNNING_ON_VALGRIND;
}

static long two(long thread, long a, long b)
{
    volatile double half = 0.5;
    return (long)(half * a) - b;
}

static long three(long thread, long address, long a, long b)
{
    return 0 * *(volatile char *)address + a * b;
}

static void *ask_number(void *unused)
{
    return (void *)VALGRIND_NON_SIMD_CALL0(none);
}

CASE(direct_calls)
{
    char *volatile freed = malloc(8);
    free(freed);
    double kept = atof("1.5");
    long sum = VALGRIND_NON_SIMD_CALL1(one, 21) + VALGRIND_NON_SIMD_CALL2(two, 2000, 100);
    printf("%ld %.1f %lu\n", sum, kept, VALGRIND_NON_SIMD_CALL3(three, freed, 6, 7));
    pthread_t thread;
    void *number;
    pthread_create(&thread, NULL, ask_number, NULL);
    pthread_join(thread, &number);
    printf("threads %ld %ld\n", (long)ask_number(NULL), (long)number);
}

CASE(printing)
{
    static char lengthy[9000];
    memset(lengthy, 'x', sizeof lengthy - 1);
    printf("%d\n", VALGRIND_PRINTF("%d %u %ld %llu %x %X %o %c %% %s\n", -1, -1, -2L, -1ULL, 255,
                                   255, 8, 'c', "text"));
    printf("%d\n", VALGRIND_PRINTF("[%5d] [%-5d] [%05d] [%8s] [%-8s] [%*d] [%#x] [%p] [%'d]\n", 1,
                                   2, 3, "a", "b", 4, 5, 171, (void *)0xabc, 1234567));
    printf("%d\n", VALGRIND_PRINTF("%.2f %7.3f %d %f %zu\n", 3.14159, -2.5, 7, 0.125, (size_t)9));
    printf("%d\n", VALGRIND_PRINTF("one line "));
    printf("%d\n", VALGRIND_PRINTF("in two parts\nand <another> & more\n"));
    printf("%d\n", VALGRIND_PRINTF("%s\n", lengthy));
    printf("%d\n", VALGRIND_PRINTF_BACKTRACE("from %s\n", "here"));
}

/* The code is written through another mapping, so nothing else tells that it has changed. */
CASE(new_code)
{
    int fd = memfd_create("code", 0);
    ftruncate(fd, 4096);
    unsigned char *written = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int (*run)(void) = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    for (int i = 1; i <= 3; i++) {
        memcpy(written, (unsigned char[]){0xb8, i, 0, 0, 0, 0xc3}, 6);
        VALGRIND_DISCARD_TRANSLATIONS(run, 6);
        printf("%d\n", run());
    }
}

static ucontext_t contexts[3];

static void take_turns(int own)
{
    volatile int sum = own;
    for (;;) {
        sum += 2;
        printf("%d\n", sum);
        swapcontext(&contexts[own], &contexts[(own + 1) % 3]);
    }
}

/* The two stacks are so close that a switch looks like a large frame. */
CASE(stacks)
{
    enum {
        BYTES = 1 << 16
    };
    char *memory = malloc(2 * BYTES);
    unsigned numbers[3];
    for (int i = 1; i < 3; i++) {
        char *stack = memory + (i - 1) * BYTES;
        numbers[i] = VALGRIND_STACK_REGISTER(stack, stack + 100);
        VALGRIND_STACK_CHANGE(numbers[i], stack, stack + BYTES - 1);
        getcontext(&contexts[i]);
        contexts[i].uc_stack = (stack_t){.ss_sp = stack, .ss_size = BYTES};
        makecontext(&contexts[i], (void (*)(void))take_turns, 1, i);
    }
    for (int round = 0; round < 3; round++)
        swapcontext(&contexts[0], &contexts[1]);
    printf("numbers %u %u\n", numbers[1], numbers[2]);
    VALGRIND_STACK_DEREGISTER(numbers[1]);
    VALGRIND_STACK_DEREGISTER(numbers[2]);
    free(memory);
}

CASE(source_place)
{
    char place[64] = "?";
    VALGRIND_MAP_IP_TO_SRCLOC(none, place);
    printf("[%s]\n", place);
    VALGRIND_MAP_IP_TO_SRCLOC(16, place);
    printf("[%s]\n", place);
}
