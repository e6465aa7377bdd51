/* What `usage` must get right in code that is hot enough to count inline. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    ROUNDS = 1000,
    PAGE_BYTES = 4096
};

static sigjmp_buf recovery;
static char *guarded;

static void jump_back(int number)
{
    siglongjmp(recovery, 1);
}

static void unprotect(int number)
{
    mprotect(guarded, PAGE_BYTES, PROT_READ | PROT_WRITE);
}

/* Writes 8 bytes of @block, then to @other, and then reads 4 bytes of @block. */
static void around(char *block, char *other)
{
    __asm__ volatile("movq $1, (%0); movb $1, (%1); cmpl $1, 8(%0)" : : "r"(block), "r"(other));
}

static void fault_in_each_round(char *block, void (*handler)(int))
{
    signal(SIGSEGV, handler);
    guarded = mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (volatile int i = 0; i < ROUNDS; i++) {
        mprotect(guarded, PAGE_BYTES, PROT_NONE);
        if (!sigsetjmp(recovery, 1))
            around(block, guarded);
    }
}

static void resumed(void)
{
    fault_in_each_round(malloc(16), unprotect);
}

static void given_up(void)
{
    fault_in_each_round(malloc(16), jump_back);
}

static void read_vector(char *start)
{
    __asm__ volatile("movups (%0), %%xmm0" : : "r"(start) : "xmm0");
}

static void *read_before_null(void *unused)
{
    if (!sigsetjmp(recovery, 1))
        read_vector((char *)-16);
    else
        puts("caught");
    return unused;
}

static char *neighbour(void)
{
    return malloc(24);
}

/* The last read reaches from the end of one block right up to the next. */
static void overread(void)
{
    char *block = malloc(24), *next = neighbour();
    if (next - block != 32)
        abort();
    for (int i = 0; i < ROUNDS; i++)
        read_vector(next);
    read_vector(block + 16);
    signal(SIGSEGV, jump_back);
    pthread_t thread;
    pthread_create(&thread, NULL, read_before_null, NULL);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    if (strcmp(argv[1], "faults") == 0) {
        resumed();
        given_up();
    } else {
        overread();
    }
}
