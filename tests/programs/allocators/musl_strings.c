/* Uses the routines of musl's that read whole words, rightly, at every length and alignment. With
 * an argument, each then goes one byte too far. */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

int main(int argc, char **argv)
{
    size_t sum = 0;
    setlocale(LC_ALL, "C.UTF-8");
    for (size_t length = 0; length < 24; length++) {
        for (size_t spare = 0; spare < 2; spare++) {
            char *from = malloc(length + 1 + 9 * spare), *to = malloc(64);
            wchar_t wide[64];
            memset(from, 'x', length);
            from[length] = '\0';
            sum += strlcpy(to, from, 64) + strlcat(to, from, 64) + strlcpy(to, from, 3);
            sum += (char *)memccpy(to, from, 0, 64) - to;
            sum += mbstowcs(wide, from, 64) + mbstowcs(NULL, from, 0);
            free(from);
            free(to);
        }
    }
    if (argc > 1) {
        char *to = malloc(4);
        strlcpy(to, "four", 64);
        memccpy(to, "four", 0, 64);
        free(to);
    }
    printf("%zu\n", sum);
}
