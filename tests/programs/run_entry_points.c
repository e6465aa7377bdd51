/* Calls the allocator's own functions, whichever it has. Keeps 300 bytes and loses 400. */
#include <stdio.h>

#include "support.h"

#define WEAK __attribute__((weak))
WEAK void *mallocx(size_t, int), *rallocx(void *, size_t, int);
WEAK void sdallocx(void *, size_t, int);
WEAK void *mi_malloc(size_t), *mi_realloc(void *, size_t);
WEAK void mi_free(void *);
WEAK void *tc_malloc(size_t), *tc_realloc(void *, size_t);
WEAK void tc_free(void *);

static void *volatile kept;

__attribute__((noipa)) static void use_them(void)
{
    if (mallocx) {
        sdallocx(mallocx(100, 0), 100, 0);
        kept = rallocx(mallocx(200, 0), 300, 0);
        KEEP(mallocx(400, 0));
    } else if (mi_malloc) {
        mi_free(mi_malloc(100));
        kept = mi_realloc(mi_malloc(200), 300);
        KEEP(mi_malloc(400));
    } else if (tc_malloc) {
        tc_free(tc_malloc(100));
        kept = tc_realloc(tc_malloc(200), 300);
        KEEP(tc_malloc(400));
    }
}

int main(void)
{
    use_them();
    scrub();
    printf("%d %d %d\n", !mallocx, !mi_malloc, !tc_malloc);
    return 0;
}
