/* A library for dlopen, and with -DHOST the program that loads it. The library's thread-local
 * variables lie in a block, and only it knows what a `struct secret` is. */
#include <dlfcn.h>

#include "types_marks.h"

#ifdef HOST
struct secret *g_secret;

int main(int argc, char **argv)
{
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    struct secret *(*create)(char *) = dlsym(plugin, "secret_create");
    void (*remember)(char *) = dlsym(plugin, "plugin_remember");
    g_secret = create(mark("g_secret->key"));
    remember(mark("t_plugin.note"));
    scrub();
    checkpoint(argc, argv);
    return 0;
}
#else
__thread struct {
    long count;
    char *note;
} t_plugin;

void plugin_remember(char *note)
{
    t_plugin.note = note;
}
#endif
