/* Allocates through the wrappers of an installed library that is stripped. */
#include <glib.h>

void *volatile last;

static __attribute__((noinline)) void uses_glib(void)
{
    last = g_malloc(5001);
    last = g_malloc0(5002);
    last = g_realloc(g_malloc(1), 5003);
    last = g_malloc_n(4, 1251);
    last = g_memdup2(last, 5000);
    last = g_strnfill(5005, 'x');
    last = g_strndup(last, 4998);
    last = g_strdup(last);
}

int main(void)
{
    uses_glib();
    last = NULL;
    return 0;
}
