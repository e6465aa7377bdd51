/* Runs the groups of accesses from random_programs.py, each on a block of its own. */
#include <stdlib.h>
#include <valgrind/memcheck.h>

extern const struct run {
    void (*group)(char *start, long index, int mask);
    long bytes, shift, mask;
    long hole; /* the offset of a byte that is forbidden, or -1 */
    long is_in_heap;
} runs[];

int main(void)
{
    static _Alignas(32) char pool[1024];
    for (const struct run *run = runs; run->group; run++) {
        char *block = run->is_in_heap ? aligned_alloc(32, run->bytes) : pool + 512;
        if (!run->is_in_heap) {
            VALGRIND_MAKE_MEM_NOACCESS(pool, sizeof pool);
            VALGRIND_MAKE_MEM_DEFINED(block, run->bytes);
        }
        if (run->hole >= 0)
            VALGRIND_MAKE_MEM_NOACCESS(block + run->hole, 1);
        run->group(block + run->shift, 2, run->mask);
        if (run->is_in_heap)
            free(block);
    }
}
