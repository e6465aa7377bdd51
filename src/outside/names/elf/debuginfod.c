#include "names/elf/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <unistd.h>

#include "base/memory.h"

#define IMPORT(library, name) ((__typeof__(name) *)dlsym(library, #name))

struct error *debuginfod_fetch(struct bytes build_id, char **path)
{
    const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (!urls || !*urls || !build_id.count)
        return NULL;
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
    if (!library)
        return error_new("DEBUGINFOD_URLS is set, but its client is missing (install "
                         "libdebuginfod1)");
    debuginfod_client *client = IMPORT(library, debuginfod_begin)();
    if (!client)
        return error_new("the debuginfod client did not start");
    int fd =
        IMPORT(library, debuginfod_find_debuginfo)(client, build_id.start, build_id.count, path);
    IMPORT(library, debuginfod_end)(client);
    if (fd >= 0) {
        close(fd);
        return NULL;
    }
    errno = -fd;
    return errno == ENOENT ? error_new("the debuginfod servers do not have it")
                           : error_errno("debuginfod failed");
}
