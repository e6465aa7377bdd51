/* With PLUGIN, a library that has jemalloc linked in. Otherwise a program that loads the library
 * which it is given. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "support.h"

#ifdef PLUGIN
#include <jemalloc/jemalloc.h>

void grow(void)
{
    for (int i = 0; i < 50; i++) {
        sdallocx(mallocx(8, 0), 8, 0);
        memset(mallocx(100000, 0), 1, 100000);
    }
}
#else
int main(int argc, char **argv)
{
    char *before = malloc(500);
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library)
        return puts(dlerror()), 1;
    ((void (*)(void))dlsym(library, "grow"))();
    free(before);
    scrub();
    return puts("done") < 0;
}
#endif
