/* A library that loses BYTES bytes in a function called NAME, and more before and after main. */
#include <stdlib.h>

#include "support.h"

__attribute__((noinline)) static void NAME(void)
{
    KEEP(malloc(BYTES));
}

void plugin_run(void)
{
    NAME();
    KEEP(0);
}

#ifdef AROUND_MAIN
__attribute__((constructor)) static void before_main(void)
{
    KEEP(malloc(BYTES + 1));
}

__attribute__((destructor)) static void after_main(void)
{
    KEEP(malloc(BYTES + 2));
}
#endif
