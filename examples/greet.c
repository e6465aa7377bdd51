/* Greets its argument, for which it has too little room. */
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    char name[10];
    strcpy(name, argc > 1 ? argv[1] : "world");
    puts("Hello");
    return 0;
}
