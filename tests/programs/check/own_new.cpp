// A program with its own operator new and delete, or with -DPLAIN one that mixes up the families.
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string>

#ifndef PLAIN
static int calls;

void *operator new(std::size_t size)
{
    calls++;
    return std::malloc(size);
}

void operator delete(void *block) noexcept
{
    std::free(block);
}
#endif

struct alignas(128) Wide {
    char bytes[128];
};

int main()
{
    delete new std::string(99, 'x');
    delete[] new int[3];
    delete new Wide;
#ifdef PLAIN
    std::free(new int);
    delete static_cast<int *>(std::malloc(4));
    delete[] new long;
    try {
        volatile std::size_t huge = 1UL << 60;
        delete[] new char[huge];
    } catch (const std::bad_alloc &) {
        std::puts("thrown");
    }
#else
    std::printf("%d\n", calls);
#endif
}
