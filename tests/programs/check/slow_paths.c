/* Jobs that are easy to make slow. Each prints the pages that it has touched, and those it holds.
 */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum {
    STEP = 4096,
    STEPS = 2000,
    TIMES = 100000
};

static char *volatile block, *volatile stale, copy[1];
static size_t copied_bytes;

static void peek(void)
{
    if (copied_bytes)
        memcpy(copy, stale, copied_bytes);
    else
        (void)*(volatile char *)stale;
}

static void left(void)
{
    peek();
}

static void right(void)
{
    peek();
}

/* The two stacks have the same depth, so only a return address tells them apart. */
static void repeat(void)
{
    free(stale = malloc(8));
    for (int i = 0; i < 3 * TIMES; i++)
        (i % 3 ? left : right)();
}

static void repeat_copy(void)
{
    copied_bytes = 1;
    repeat();
}

static void resize(size_t steps)
{
    stale = block;
    block = realloc(block, steps * STEP - 1);
}

static void grow(void)
{
    for (size_t i = 1; i <= STEPS; i++) {
        resize(i);
        block[(i - 1) * STEP] = (char)(i | 1);
    }
    for (size_t i = 1; i <= STEPS; i++)
        assert(block[(i - 1) * STEP] == (char)(i | 1));
}

/* What a block has lost by shrinking does not come back, and may not hide a leak. */
static void shrink(void)
{
    grow();
    memset(block, 1, STEPS * STEP - 1);
    for (size_t i = STEPS; i >= STEPS / 2; i--)
        resize(i);
    for (size_t i = STEPS / 2; i <= STEPS; i++)
        resize(i);
    for (size_t i = 0; i < STEPS * STEP - 1; i += 63)
        assert(block[i] == (i < STEPS / 2 * STEP - 1));
    assert(!block[STEPS / 2 * STEP - 1]);
}

/* The kernel may refuse to move pages that lie in several mappings. */
static void split(void)
{
    grow();
    assert(madvise((void *)((size_t)(block + STEPS / 2 * STEP) & -STEP), STEP, MADV_DONTFORK) == 0);
    resize(STEPS + 1);
    for (size_t i = 1; i <= STEPS; i++)
        assert(block[(i - 1) * STEP] == (char)(i | 1));
    block[STEPS * STEP] = 1;
}

static void huge(void)
{
    size_t bytes = (size_t)1 << 29;
    block = malloc(bytes);
    block[0] = block[bytes - 1] = 1;
    block = realloc(block, bytes + bytes / 16);
    block = realloc(block, 2 * bytes);
    assert(block[0] && block[bytes - 1]);
}

/* A large block is used again without faults, as it is alone, and whatever its last owner did. */
static void reuse(void)
{
    enum {
        BYTES = 100 * STEP
    };
    for (int i = 0; i < STEPS; i++) {
        block = calloc(1, BYTES);
        for (size_t at = 0; at < BYTES; at += STEP) {
            assert(!block[at]);
            block[at] = 1;
        }
        assert(mprotect((void *)((size_t)(block + STEP) & -STEP), STEP, PROT_NONE) == 0);
        free(block);
    }
    block = NULL;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } jobs[] = {{"repeat", repeat}, {"repeat_copy", repeat_copy},
                {"grow", grow},     {"shrink", shrink},
                {"split", split},   {"huge", huge},
                {"reuse", reuse}};
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
        if (strcmp(argv[1], jobs[i].name) == 0)
            jobs[i].run();
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld %ld\n", usage.ru_minflt, usage.ru_maxrss / 4);
    fflush(stdout);
    if (argc > 2) {
        stale += atol(argv[2]);
        peek();
    }
    free(block);
    return 0;
}
