/* Linked statically, it stands for a later libc that has one more vector routine. */
#include <emmintrin.h>
#include <stdlib.h>
#include <string.h>

static int find_nul(const char *text)
{
    __m128i nuls = _mm_cmpeq_epi8(_mm_loadu_si128((const void *)text), _mm_setzero_si128());
    return __builtin_ctz(_mm_movemask_epi8(nuls));
}

static __typeof__(find_nul) *choose(void)
{
    return find_nul;
}

int strfuture(const char *text) __attribute__((ifunc("choose")));

int main(int argc, char **argv)
{
    char *text = strdup("abc");
    int length = argc > 1 ? strfuture(text + 1) : 2;
    free(text);
    return length != 2;
}
