/* Prints those of its arguments, each a name and then a version, whose code is libc's own. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    Dl_info libc, home;
    if (!dladdr(dlsym(RTLD_NEXT, "puts"), &libc))
        return 1;
    for (int i = 1; i + 1 < argc; i += 2) {
        void *code = dlvsym(RTLD_NEXT, argv[i], argv[i + 1]);
        if (!code)
            return 1;
        if (dladdr(code, &home) && home.dli_fbase == libc.dli_fbase)
            puts(argv[i]);
    }
    return 0;
}
