/* Uses an uninitialised value in each way that an argument names. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

#include "decide.h"

struct limits {
    long size;
    int retries, timeout;
};

static struct limits *limits_new(void)
{
    struct limits *limits = malloc(sizeof *limits);
    limits->retries = 3;
    return limits;
}

static int should_retry(const struct limits *limits)
{
    if (limits->timeout > 0)
        return 1;
    return 0;
}

static void nothing(void)
{
}

/* It is 0 whatever the block holds, but a checker cannot know that. */
static long unknown_zero(const struct limits *limits)
{
    volatile long first = limits->size, second = limits->size;
    return first - second;
}

static void use_local(void)
{
    int count;
    decide(&count);
}

static void use(const char *way, struct limits *limits, int fd)
{
    static char text[8];
    if (strcmp(way, "branch") == 0)
        should_retry(limits);
    if (strcmp(way, "address") == 0)
        opaque(text[unknown_zero(limits)]);
    if (strcmp(way, "jump") == 0)
        ((void (*)(void))((char *)nothing + unknown_zero(limits)))();
    if (strcmp(way, "argument") == 0)
        opaque(write(fd, text, unknown_zero(limits)));
    if (strcmp(way, "buffer") == 0)
        opaque(write(fd, &limits->retries, 8));
    if (strcmp(way, "size") == 0)
        free(malloc(unknown_zero(limits) + 1));
    if (strcmp(way, "check") == 0)
        (void)VALGRIND_CHECK_MEM_IS_DEFINED(&limits->retries, 8);
    if (strcmp(way, "local") == 0)
        use_local();
    if (strcmp(way, "marked") == 0) {
        (void)VALGRIND_MAKE_MEM_UNDEFINED(&limits->retries, sizeof limits->retries);
        decide(&limits->retries);
    }
}

int main(int argc, char **argv)
{
    int fd = open("/dev/null", O_WRONLY);
    for (int i = 1; i < argc; i++) {
        struct limits *limits = limits_new();
        use(argv[i], limits, fd);
        free(limits);
    }
    return 0;
}
