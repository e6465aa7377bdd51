/* Two levels of inlining. The tests find the lines by the words in the comments. */
#pragma once

struct counter {
    long calls, sum;
    const char *label;
};

void mark(struct counter *counter);
int outer(struct counter *counter);

static inline __attribute__((always_inline)) void leaf(struct counter *counter)
{
    mark(counter); /* in leaf */
    counter->calls++;
}

static inline __attribute__((always_inline)) void middle(struct counter *counter)
{
    leaf(counter); /* in middle */
    counter->sum += 3;
}
