/* Prints its own addresses as "NAME ADDRESS" lines, then waits for the end of its input.
 * `main trace` prints a glibc backtrace instead, `main fault` one from a signal handler, and
 * `main overflow` writes past a block. */
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "nest.h"

extern int table[];
extern char __ehdr_start[] __attribute__((visibility("hidden")));
static volatile size_t block_bytes = 8;
static int *volatile nowhere;

static __attribute__((noinline)) void print_backtrace(int signal_number)
{
    void *frames[16];
    backtrace_symbols_fd(frames, backtrace(frames, 16), STDERR_FILENO);
    _exit(signal_number == SIGSEGV ? 0 : signal_number);
}

__attribute__((noinline)) void mark(struct counter *counter)
{
    if (strcmp(counter->label, "trace") == 0) {
        print_backtrace(0);
    } else if (strcmp(counter->label, "fault") == 0) {
        signal(SIGSEGV, print_backtrace);
        *nowhere = 1; /* faults */
    } else if (strcmp(counter->label, "overflow") == 0) {
        volatile char *block = malloc(block_bytes);
        block[block_bytes] = 1; /* overflows */
        free((char *)block);
    } else {
        printf("call %p\n", (char *)__builtin_return_address(0) - 1);
    }
}

int main(int argc, char **argv)
{
    struct counter counter = {.label = argc > 1 ? argv[1] : ""};
    outer(&counter);
    if (argc > 1)
        return 0;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    printf("base %p\nmain %p\ntable %p\n", __ehdr_start, main, &table[4]);
    printf("strdup %p\nheap %p\n", dlsym(RTLD_DEFAULT, "strdup"), malloc(1));
    printf("jit %p\n", mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    printf("time %p\n\n", dlsym(dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD), "__vdso_time"));
    fflush(stdout);
    getchar();
    return 0;
}
