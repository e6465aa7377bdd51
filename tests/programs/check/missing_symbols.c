/* Asks the loader for symbols that are not there, by names that start all over a page. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
    for (int i = 0; i < 2000; i++) {
        char *name = memset(calloc(1, i % 100 + 2), 'x', i % 100 + 1);
        if (dlsym(RTLD_DEFAULT, name))
            return 1;
        free(name);
    }
    return 0;
}
