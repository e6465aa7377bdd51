/* Crashes, since a string literal cannot be changed. */
#include <ctype.h>
#include <stdio.h>

static void capitalise(char *word)
{
    *word = (char)toupper(*word);
}

int main(void)
{
    char *dish = "soup";
    capitalise(dish);
    puts(dish);
}
