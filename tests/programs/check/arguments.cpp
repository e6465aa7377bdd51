// Each function gives the allocator or a string routine one wrong argument. Those whose names start
// with "fine" give none.
#include <cstdlib>
#include <cstring>
#include <cwchar>
#include <initializer_list>
#include <malloc.h>
#include <new>

#define CASE(name) extern "C" __attribute__((noinline)) void name()

using std::align_val_t;

extern "C" char *__strncat_chk(char *, const char *, size_t, size_t);

struct Message {
    int kind = 0;
};
struct Chat : Message {
    char text[100] = {};
};
struct alignas(64) Line {
    char text[64];
};
struct Counted {
    ~Counted()
    {
    }
    int number;
};

static void *volatile kept;
static volatile long negative = -3;

CASE(base_class)
{
    Message *volatile message = new Chat;
    delete message;
}
CASE(array_size)
{
    operator delete[](operator new[](64), 10);
}
CASE(aligned_size)
{
    operator delete(operator new(64, align_val_t(64)), 32, align_val_t(64));
}
CASE(no_alignment)
{
    kept = new Line;
    operator delete(kept);
}
CASE(other_alignment)
{
    operator delete[](operator new[](64, align_val_t(64)), align_val_t(32));
}
CASE(needless_alignment)
{
    operator delete(operator new(64), align_val_t(8));
}
CASE(negative_malloc)
{
    kept = malloc(negative);
}
CASE(negative_realloc)
{
    void *block = malloc(8);
    kept = realloc(block, negative);
    free(block);
}
CASE(negative_new)
{
    kept = operator new(negative, std::nothrow);
}
CASE(odd_memalign)
{
    free(memalign(24, 10));
}
CASE(small_posix_memalign)
{
    void *block;
    kept = (void *)(long)posix_memalign(&block, 4, 10);
}
CASE(overlap_strncat)
{
    char text[64] = "abcdefgh";
    strncat(text, text + 2, 3);
}
CASE(overlap_strncpy)
{
    char text[64] = "abcdefgh";
    strncpy(text, text + 10, 20);
}
CASE(overlap_strcpy)
{
    char text[64] = "abcdefgh";
    strcpy(text, text);
}
// Memcheck does not see these three.
CASE(negative_calloc)
{
    kept = calloc(negative, 2);
}
CASE(overlap_wcsncat)
{
    wchar_t text[64] = L"abcdefgh";
    wcsncat(text, text + 2, 3);
}
CASE(overlap_fortified)
{
    char text[64] = "abcdefgh";
    __strncat_chk(text, text + 2, 3, 64);
}

// It ends in one of two operators, which then have the same stack.
__attribute__((noinline, optimize("O2"))) static void *allocate(size_t alignment)
{
    return alignment ? operator new(48, align_val_t(alignment)) : operator new(48);
}

CASE(fine_releases)
{
    delete new Line;
    delete[] new Line[3];
    delete[] new Counted[5];
    operator delete(operator new(0), size_t(0));
    for (size_t alignment : {0, 1, 8, 0, 64, 4096, 0}) {
        void *block = allocate(alignment);
        alignment ? operator delete(block, 48, align_val_t(alignment)) : operator delete(block, 48);
    }
    free(aligned_alloc(64, 10));
    kept = calloc(1L << 40, 1L << 40);
    kept = malloc(1L << 62);
}

CASE(fine_strings)
{
    char text[64] = "abc\0\0\0\0defgh";
    strncat(text, text + 7, 3);
    strncat(text, text, 0);
    strncpy(text, text + 7, 7);
}

int main()
{
    for (auto function :
         {base_class, array_size, aligned_size, no_alignment, other_alignment, needless_alignment,
          negative_malloc, negative_realloc, negative_new, odd_memalign, small_posix_memalign,
          overlap_strncat, overlap_strncpy, overlap_strcpy, negative_calloc, overlap_wcsncat,
          overlap_fortified, fine_releases, fine_strings})
        function();
}
