/* A service to attach to. Usage: steady MEGABYTES. It makes a heap of that size, prints "ready",
 * and then prints a number of seconds for each letter of its input:
 *
 *   m   those that it takes to malloc and free a million blocks, from 256 call paths
 *   r   the same with calloc and realloc
 *   w   the longest for which it did not run, until the next letter */
#define _GNU_SOURCE
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { SLOTS = 1 << 14, DEPTH = 8, CALLS = 1000000 };

static char *slots[SLOTS];
static char order;
void **heap;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static char *go_left(uint64_t bits, int depth), *go_right(uint64_t bits, int depth);

#define GO(name, mark)                                                                  \
    __attribute__((noinline)) static char *name(uint64_t bits, int depth)               \
    {                                                                                   \
        size_t size = 16 + (bits & 0xf0);                                               \
        char *block = depth         ? (bits & 1 ? go_left : go_right)(bits >> 1, depth - 1) \
                      : order == 'm' ? malloc(size)                                     \
                                     : realloc(calloc(1, 16), size);                    \
        block[depth] = mark;                                                            \
        return block;                                                                   \
    }
GO(go_left, 'l')
GO(go_right, 'r')

static double churn(void)
{
    uint64_t state = 0x9e3779b97f4a7c15u;
    double start = now();
    for (long i = 0; i < CALLS; i++) {
        state ^= state << 13, state ^= state >> 7, state ^= state << 17;
        char **slot = &slots[(state >> 40) % SLOTS];
        free(*slot);
        *slot = go_left(state, DEPTH);
    }
    return now() - start;
}

/* It naps, so that it need not wait for a processor when it wakes. */
static double longest_gap(void)
{
    double longest = 0, last = now();
    for (int has_input = 0; !has_input;) {
        has_input = ppoll(&(struct pollfd){0, POLLIN, 0}, 1, &(struct timespec){0, 20000}, NULL);
        double time = now();
        longest = time - last > longest ? time - last : longest;
        last = time;
    }
    return read(0, &order, 1) == 1 ? longest : 0;
}

int main(int argc, char **argv)
{
    for (long left = argc > 1 ? atol(argv[1]) * 1000 : 0; left > 0; left--) {
        void **block = calloc(1, 1000);
        *block = heap;
        heap = block;
    }
    setlinebuf(stdout);
    puts("ready");
    while (read(0, &order, 1) == 1)
        printf("%f\n", order == 'w' ? longest_gap() : churn());
    return 0;
}
