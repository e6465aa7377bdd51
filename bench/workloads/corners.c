/* Jobs that are trivial alone, and on which a tool can take far too much time or memory.
 * Usage: corners CASE N. The comment on each case says what N is. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { FORKS = 41, PAGE = 4096 };

static void *volatile kept;

/* Long enough for the benchmark to see the memory as it is now. */
static void linger(void)
{
    usleep(200000);
}

/* One instruction reads a freed block N times. */
static void repeat(long reads)
{
    kept = calloc(4, sizeof(int));
    free(kept);
    const volatile int *stale = kept;
    while (reads--)
        (void)stale[1];
}

/* A buffer grows to N pages, one realloc for each. */
static void grow(long pages)
{
    for (long page = 0; page < pages; page++) {
        kept = realloc(kept, (page + 1) * PAGE);
        memset((char *)kept + page * PAGE, 'x', 64);
    }
}

/* A block of N megabytes, which nothing ever touches, grows by one more. */
static void huge(long megabytes)
{
    kept = malloc(megabytes << 20);
    if (!kept || !(kept = realloc(kept, (megabytes + 1) << 20)))
        exit(1);
    linger();
}

/* A gigabyte in blocks of N kilobytes, which nothing ever touches. */
static void untouched(long kilobytes)
{
    long count = (1 << 20) / kilobytes;
    void **blocks = kept = calloc(count, sizeof *blocks);
    for (long i = 0; i < count; i++)
        blocks[i] = malloc(kilobytes << 10);
    linger();
}

/* A list of N nodes of 48 bytes, which is at its largest when the program ends. */
static void list(long count)
{
    while (count--) {
        void **node = calloc(1, 48);
        *node = kept;
        kept = node;
    }
    linger();
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* With N live blocks, runs /bin/true again and again. Prints the seconds that each time took. */
static void spawn(long count)
{
    void **blocks = kept = calloc(count, sizeof *blocks);
    for (long i = 0; i < count; i++)
        blocks[i] = calloc(1, 24);
    for (int i = 0; i < FORKS; i++) {
        double start = now();
        pid_t child = fork();
        if (child == 0) {
            execl("/bin/true", "true", NULL);
            _exit(1);
        }
        int status;
        if (waitpid(child, &status, 0) != child || status != 0)
            exit(1);
        fprintf(stderr, "spawned in %f\n", now() - start);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(long);
    } cases[] = {{"repeat", repeat}, {"grow", grow}, {"huge", huge}, {"untouched", untouched},
                 {"list", list}, {"spawn", spawn}};
    for (size_t i = 0; argc == 3 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) == 0 && atol(argv[2]) > 0) {
            cases[i].run(atol(argv[2]));
            return 0;
        }
    }
    fputs("usage: corners {repeat|grow|huge|untouched|list|spawn} N\n", stderr);
    return 2;
}
