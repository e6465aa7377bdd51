/* Needs no library, so that it also builds for 32 bits. */
#include "nest.h"

int table[100] = {1};
static long tally[8];

static int private_step(struct counter *counter);

__attribute__((noinline)) int outer(struct counter *counter)
{
    middle(counter); /* in outer */
    return private_step(counter) + table[counter->calls];
}

static __attribute__((noinline)) int private_step(struct counter *counter)
{
    return (int)tally[counter->sum & 7]++;
}
