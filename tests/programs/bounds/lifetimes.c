/* Mistakes that depend on when a variable lives: slots that are shared, pointers that are returned,
 * and calls that have long been harmless. The first argument names one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define INLINED __attribute__((always_inline)) static inline
#define SHOW(value) __asm__ volatile("" : : "r"(value) : "memory")

static const char *volatile long_text = "twenty-two letters now";
static volatile int many = 25;

INLINED void fixed(void)
{
    unsigned big[24];
    memset(big, 1, many);
    SHOW(big);
}

INLINED void dynamic(void)
{
    unsigned small[16];
    for (volatile int i = 0; i < many; i++)
        small[i] = i;
    SHOW(small);
    _exit(0);
}

INLINED void copying(void)
{
    char path[16];
    strcpy(path, long_text);
    SHOW(path);
    _exit(0);
}

APART void slot(const char *how)
{
    if (*how == 'f')
        fixed();
    else if (*how == 'd')
        dynamic();
    else
        copying();
    SHOW(how);
}

APART char *spell(int number, int is_wrong)
{
    char digits[30], *result = digits;
    snprintf(digits, sizeof digits, "%d", number);
    __asm__("" : "+r"(result));
    return is_wrong ? result : "right";
}

APART void returned(const char *how)
{
    char copy[30];
    for (int i = 0; i < 100; i++)
        SHOW(spell(i, 0));
    if (strcmp(how, "strcpy") == 0)
        SHOW(strcpy(copy, spell(1, 1)));
    else if (strcmp(how, "strlen") == 0)
        SHOW(strlen(spell(1, 1)));
    else if (strcmp(how, "puts") == 0)
        SHOW(puts(spell(1, 1)));
    else if (strcmp(how, "printf") == 0)
        SHOW(printf("<%s>", spell(1, 1)));
    else
        SHOW(*spell(1, 1));
    _exit(0);
}

APART void put(char *to, const char *from)
{
    SHOW(strcpy(to, from));
}

APART void late(void)
{
    char name[20], *room = malloc(100), *text = strdup(long_text);
    for (int i = 0; i < 5000; i++)
        put(room, text);
    put(name, text);
    _exit(0);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "slot") == 0)
        slot(argv[2]);
    else if (argc == 3)
        returned(argv[2]);
    else
        late();
    return 0;
}
