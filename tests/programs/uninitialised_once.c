/* Mistakes that could be counted too often or too seldom. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct box {
    int width, height;
};

static void bad_print(void)
{
    double real;
    puts("The number is");
    printf("%f\n", real);
}

static void bad_fields(void)
{
    struct box *first = malloc(sizeof *first);
    struct box *second = malloc(sizeof *second);
    int sizes[] = {first->width, second->height};
    for (int i = 0; i < 2; i++)
        if (sizes[i] > 100)
            puts("large");
    free(first);
    free(second);
}

static void bad_text(void)
{
    char *text = malloc(8), copy[8];
    memcpy(text, "abc", 3);
    strcpy(copy, text);
    puts(copy);
    free(text);
}

int main(void)
{
    bad_print();
    bad_fields();
    bad_text();
    return 0;
}
