/* A field that is never set. See docs/uninitialised.md. */
#include <stdio.h>
#include <stdlib.h>

struct limits {
    int retries;
    int timeout;
};

static struct limits *limits_new(int retries)
{
    struct limits *limits = malloc(sizeof *limits);
    limits->retries = retries;
    return limits;
}

int main(void)
{
    struct limits *limits = limits_new(3), copy = *limits;
    free(limits);
    if (copy.timeout > 60)
        puts("That is a long wait.");
    return 0;
}
