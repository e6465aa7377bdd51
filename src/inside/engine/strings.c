/* The string functions of the engine, its probes and Zydis. libc's would use AVX, and so destroy
 * the parts of the program's vector registers that the engine does not save. */
#include <stdint.h>
#include <string.h>

#define SHARED_WITH_ZYDIS __attribute__((visibility("default")))

typedef uint8_t loose_vector __attribute__((vector_size(16), aligned(1), may_alias));

enum {
    WORTH_REP_BYTES = 512
};

SHARED_WITH_ZYDIS void *memcpy(void *dest, const void *src, size_t n)
{
    uint8_t *to = dest;
    const uint8_t *from = src;
    if (n >= WORTH_REP_BYTES)
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(n) : : "memory");
    for (; n >= sizeof(loose_vector);
         n -= sizeof(loose_vector), to += sizeof(loose_vector), from += sizeof(loose_vector))
        *(loose_vector *)to = *(const loose_vector *)from;
    while (n--)
        *to++ = *from++;
    return dest;
}

void *memmove(void *dest, const void *src, size_t n)
{
    if ((uintptr_t)dest - (uintptr_t)src >= n)
        return memcpy(dest, src, n);
    for (; n >= sizeof(loose_vector); n -= sizeof(loose_vector))
        ((loose_vector *)((uint8_t *)dest + n))[-1] =
            ((const loose_vector *)((const uint8_t *)src + n))[-1];
    while (n--)
        ((uint8_t *)dest)[n] = ((const uint8_t *)src)[n];
    return dest;
}

SHARED_WITH_ZYDIS void *memset(void *s, int c, size_t n)
{
    uint8_t *to = s;
    if (n >= WORTH_REP_BYTES)
        __asm__ volatile("rep stosb" : "+D"(to), "+c"(n) : "a"(c) : "memory");
    for (; n >= sizeof(loose_vector); n -= sizeof(loose_vector), to += sizeof(loose_vector))
        *(loose_vector *)to = (loose_vector){0} + (uint8_t)c;
    while (n--)
        *to++ = c;
    return s;
}

int memcmp(const void *s1, const void *s2, size_t n)
{
    typedef uint64_t loose_word __attribute__((aligned(1), may_alias));
    const uint8_t *a = s1, *b = s2;
    /* A caller may count on it to stop at a difference, before a page that is not there. */
    while (n >= sizeof(loose_word) && (uintptr_t)a % 4096 <= 4096 - sizeof(loose_word) &&
           (uintptr_t)b % 4096 <= 4096 - sizeof(loose_word) &&
           *(const loose_word *)a == *(const loose_word *)b)
        n -= sizeof(loose_word), a += sizeof(loose_word), b += sizeof(loose_word);
    for (; n--; a++, b++)
        if (*a != *b)
            return *a - *b;
    return 0;
}

size_t strlen(const char *s)
{
    size_t length = 0;
    while (s[length])
        length++;
    return length;
}

int strncmp(const char *s1, const char *s2, size_t n)
{
    for (; n && (*s1 || *s2); n--, s1++, s2++)
        if (*s1 != *s2)
            return (uint8_t)*s1 - (uint8_t)*s2;
    return 0;
}

int strcmp(const char *s1, const char *s2)
{
    return strncmp(s1, s2, SIZE_MAX);
}
