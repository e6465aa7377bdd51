/* Preloaded into dowse, it holds up each fork as a busy machine might. */
#include <dlfcn.h>
#include <unistd.h>

pid_t fork(void)
{
    usleep(100000);
    return ((pid_t(*)(void))dlsym(RTLD_NEXT, "fork"))();
}
