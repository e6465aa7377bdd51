/* html_stacks COUNT DEPTH: allocates from COUNT different stacks, each with DEPTH frames that
 * soon part from the others'. It loses every thousandth block. */
#include <stdint.h>
#include <stdlib.h>

#include "support.h"

typedef void step(uint64_t path, int depth);
static step *const steps[16];
static unsigned allocations;

static void allocate(uint64_t path)
{
    void *block = malloc(16 + path % 200);
    KEEP(block);
    if (++allocations % 1000)
        free(block);
}

#define STEP(number)                                                                             \
    static void step_##number(uint64_t path, int depth)                                          \
    {                                                                                            \
        if (depth == 0)                                                                          \
            allocate(path);                                                                      \
        else                                                                                     \
            steps[path % 16](path / 16 + (path * 0x9e3779b97f4a7c15U & 0xfUL << 60), depth - 1); \
    }
#define FOUR(do, group) \
    do                  \
    (group##0) do(group##1) do(group##2) do(group##3)
#define SIXTEEN(do) FOUR(do, a) FOUR(do, b) FOUR(do, c) FOUR(do, d)
#define NAME(number) step_##number,

SIXTEEN(STEP)
static step *const steps[16] = {SIXTEEN(NAME)};

int main(int argc, char **argv)
{
    for (int i = 0; i < atoi(argv[1]); i++)
        step_a0(i, atoi(argv[2]));
    scrub();
    return 0;
}
