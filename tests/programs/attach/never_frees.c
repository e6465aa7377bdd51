/* Linked statically with musl, this has no free, and its first block lies where the break began. */
#include <stdlib.h>
#include <unistd.h>

void *volatile sink;

__attribute__((noinline)) static void lose(void)
{
    for (int i = 0; i < 100; i++)
        sink = malloc(200);
    sink = NULL;
}

int main(void)
{
    char order;
    lose();
    return write(1, "ready\n", 6) != 6 || read(0, &order, 1) < 0;
}
