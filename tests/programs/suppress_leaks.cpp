// Loses blocks through each allocator, each of a size of its own.
#include <cstdlib>
#include <cstring>
#include <new>

static void *volatile sink;
void *volatile kept;

namespace app
{
template <class T> struct Box {
    __attribute__((always_inline)) static inline void *make(int bytes)
    {
        return malloc(bytes);
    }
};

__attribute__((noinline)) void lose_inlined(int bytes)
{
    sink = Box<int>::make(bytes);
}
__attribute__((noinline)) void lose_array(int bytes)
{
    sink = new (std::nothrow) char[bytes];
}
__attribute__((noinline)) void lose_object()
{
    sink = new long;
}
} // namespace app

extern "C" {
__attribute__((noinline)) void lose_copy(const char *text)
{
    sink = strdup(text);
}
__attribute__((noinline)) void lose_grown(void *old, int bytes)
{
    sink = realloc(old, bytes);
}
__attribute__((noinline)) void keep()
{
    kept = calloc(1, 512);
}

__attribute__((noinline)) void lose_aligned()
{
    void *volatile block = nullptr;
    if (posix_memalign((void **)&block, 64, 256) == 0)
        block = nullptr;
}

__attribute__((noinline)) void outer()
{
    lose_copy("123");
    sink = nullptr;
}
}

int main()
{
    app::lose_inlined(1);
    app::lose_array(2);
    outer();
    app::lose_object();
    lose_grown(nullptr, 16);
    lose_aligned();
    keep();
    sink = nullptr;
}
