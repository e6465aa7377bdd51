/* Mistakes in the routines that both Memcheck and dowse replace. Build it with -fno-builtin. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <valgrind/memcheck.h>
#include <wchar.h>

static _Alignas(16) char room[64];

static void overflow(void)
{
    char *block = malloc(32);
    memcpy(block, room, 47);
    memset(block, 'a', 47);
    memmove(room, block, 34);
    room[40] = memcmp(block, room, 47) + wcslen((wchar_t *)block);
    free(block);
}

static void tell(const char *name, int result)
{
    char bits[sizeof result];
    (void)VALGRIND_GET_VBITS(&result, bits, sizeof result);
    printf("%s %s\n", name, bits[0] ? "undefined" : "defined");
}

static void compare(void)
{
    char secret[32] = "abc", same[32] = "abc", other[32] = "xyz";
    wchar_t wide[4] = {1}, other_wide[4] = {2};
    VALGRIND_MAKE_MEM_UNDEFINED(secret, sizeof secret);
    VALGRIND_MAKE_MEM_UNDEFINED(wide, sizeof wide);
    tell("first", memcmp(secret, other, 32));
    tell("second", memcmp(other, secret, 32));
    tell("equal", memcmp(secret, same, 32));
    tell("known", memcmp(other, same, 32));
    tell("wide", wmemcmp(wide, other_wide, 4));
    tell("text", strcmp(secret, other));
    VALGRIND_DISABLE_ERROR_REPORTING;
    int order = memcmp(secret, other, 32);
    VALGRIND_ENABLE_ERROR_REPORTING;
    if (order < 0)
        puts("less");
}

static void leak(void)
{
    for (int i = 0; i < 3; i++)
        room[i] = !malloc(7);
    room[3] = !calloc(1, 9);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        (argv[1][0] == 'o' ? overflow : argv[1][0] == 'c' ? compare : leak)();
    return 0;
}
