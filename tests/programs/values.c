/* A value of each kind that C has. */
#include <stdbool.h>
#include <string.h>

#include "types_marks.h"

enum mood {
    MOOD_LOW = -1,
    MOOD_FINE,
    MOOD_HIGH
};

struct account {
    long id;
    char *name;
    const char *role, *none;
    char code[8];
    enum mood mood;
    bool is_open;
    char initial;
    unsigned char level;
    int debt : 5;
    unsigned flags : 3;
    double rate;
    struct {
        short x, y;
    } place;
    int scores[3];
    union {
        int whole;
        float real;
    } extra;
    struct account *next;
    char *hostile;
    long *series;
    void *unknown, *binary;
    char note[];
};

struct account *g_account;

__attribute__((noinline)) static void fill(void)
{
    struct account *account = g_account = calloc(1, sizeof *account + 32);
    *account = (struct account){-7,
                                strdup("alice cooper"),
                                "a literal role",
                                NULL,
                                "AB12",
                                MOOD_LOW,
                                true,
                                'a',
                                200,
                                -3,
                                5,
                                0.25,
                                {1, -2},
                                {1, 2, 3},
                                .extra = {0}};
    strcpy(account->note, "a note at the end");
    account->hostile = strdup("\033[2J\"quoted\"\\\n\xff\xe2\x80\xae caf\xc3\xa9");
    account->series = calloc(1001, sizeof(long));
    for (int i = 0; i < 1001; i++)
        account->series[i] = i;
    account->unknown = strdup("text of no type");
    account->binary = memset(malloc(24), 1, 24);
}

int main(int argc, char **argv)
{
    fill();
    scrub();
    checkpoint(argc, argv);
    return 0;
}
