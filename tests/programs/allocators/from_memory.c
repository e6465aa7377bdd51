/* Copies a file into a memfd, and then runs it ("exec", "path") or loads it ("load"). Nothing keeps
 * the descriptor open. With PLUGIN, it is such a library. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "support.h"

#ifdef PLUGIN
void lose(void)
{
    void *block = malloc(3000000);
    KEEP(block);
}
#else
int main(int argc, char **argv)
{
    int fd = memfd_create("copy", MFD_CLOEXEC);
    sendfile(fd, open(argv[2], O_RDONLY | O_CLOEXEC), NULL, 1 << 30);
    char path[32];
    sprintf(path, "/proc/self/fd/%d", fd);
    if (strcmp(argv[1], "exec") == 0)
        return fexecve(fd, argv + 2, environ);
    if (strcmp(argv[1], "path") == 0)
        return execv(path, argv + 2);
    void *library = dlopen(path, RTLD_NOW);
    close(fd);
    ((void (*)(void))dlsym(library, "lose"))();
    dlclose(library);
    scrub();
    return puts("done") < 0;
}
#endif
