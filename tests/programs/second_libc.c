/* With -DPLUGIN, a library that loses a block and keeps one. Without, a program that loads the
 * library that it is given, with a C library of its own, and ends in the way that it is told. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "support.h"

#ifdef PLUGIN
void *kept;

void work(int ends_here)
{
    free(strdup("freed"));
    kept = realloc(calloc(1, 10), 50);
    KEEP(malloc(333));
    scrub();
    if (ends_here)
        exit(0);
}
#else
int main(int argc, char **argv)
{
    void *plugin = dlmopen(LM_ID_NEWLM, argv[1], RTLD_LAZY);
    ((void (*)(int))dlsym(plugin, "work"))(argc > 2);
    return 0;
}
#endif
