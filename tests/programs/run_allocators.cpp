/* Calls every form of allocation once, each with a size of its own, and frees all but the blocks
 * of a second round. */
#include <malloc.h>

#include <cstdlib>
#include <new>

#include "support.h"

template <class T> static T *used(T *block)
{
    KEEP(block);
    return block;
}

__attribute__((noinline)) static void allocate(bool frees)
{
    const std::align_val_t wide{64};
    void *blocks[9] = {used(malloc(1001)), used(calloc(2, 501)), used(realloc(nullptr, 1003)),
                       used(reallocarray(nullptr, 4, 251))};
    if (posix_memalign(&blocks[4], 64, 1005) != 0)
        abort();
    blocks[5] = used(aligned_alloc(2, 1006));
    blocks[6] = used(memalign(128, 1007));
    blocks[7] = used(valloc(1008));
#ifndef PORTABLE
    blocks[8] = used(pvalloc(4096));
#endif
    void *objects[8] = {
        used(operator new(1011)),         used(operator new(1012, std::nothrow)),
        used(operator new(1013, wide)),   used(operator new(1014, wide, std::nothrow)),
        used(operator new[](1015)),       used(operator new[](1016, std::nothrow)),
        used(operator new[](1017, wide)), used(operator new[](1018, wide, std::nothrow)),
    };
    if (!frees)
        return;
    for (void *block : blocks)
        free(block);
    operator delete(objects[0], 1011);
    operator delete(objects[1], std::nothrow);
    operator delete(objects[2], wide);
    operator delete(objects[3], 1014, wide);
    operator delete[](objects[4]);
    operator delete[](objects[5], 1016);
    operator delete[](objects[6], wide, std::nothrow);
    operator delete[](objects[7], wide);
}

int main()
{
    allocate(true);
    allocate(false);
#ifndef PORTABLE /* some allocators have no pvalloc, and cannot throw */
    try {
        KEEP(operator new(~size_t(0) / 2));
    } catch (const std::bad_alloc &) {
        return 0;
    }
    return 1;
#endif
}
