/* Each function makes a string routine read or write one character after the end of a block. */
#include <stdlib.h>
#include <wchar.h>

/* A block of four characters, with no NUL. One follows it, so that a routine goes no further. */
static wchar_t *unended(void)
{
    wchar_t *text = wmemset(malloc(4 * sizeof *text), 'a', 4);
    text[4] = 0;
    return text;
}

/* A block of four characters that holds "ab". */
static wchar_t *small(void)
{
    return wcscpy(malloc(4 * sizeof(wchar_t)), L"ab");
}

static wchar_t *roomy(void)
{
    return calloc(64, sizeof(wchar_t));
}

#define CASE(name, call)                                \
    __attribute__((constructor)) static void name(void) \
    {                                                   \
        static wchar_t *volatile result;                \
        result = call;                                  \
    }

CASE(read_wcscpy, wcscpy(roomy(), unended()))
CASE(read_wcpcpy, wcpcpy(roomy(), unended()))
CASE(read_wcsncpy, wcsncpy(roomy(), unended(), 9))
CASE(read_wcpncpy, wcpncpy(roomy(), unended(), 5))
CASE(read_wcscat, wcscat(roomy(), unended()))
CASE(read_wcsncat, wcsncat(roomy(), unended(), 5))
CASE(write_wcscpy, wcscpy(small(), L"abcd"))
CASE(write_wcpcpy, wcpcpy(small(), L"abcd"))
CASE(write_wcsncpy, wcsncpy(small(), L"abcdefg", 5))
CASE(write_padding_wcsncpy, wcsncpy(small(), L"a", 5))
CASE(write_wcpncpy, wcpncpy(small(), L"abcd", 5))
CASE(write_padding_wcpncpy, wcpncpy(small(), L"", 5))
CASE(write_wcscat, wcscat(small(), L"cd"))
CASE(write_wcsncat, wcsncat(small(), L"cd", 9))
CASE(write_nul_wcsncat, wcsncat(small(), L"cdef", 2))

int main(void)
{
    return 0;
}
