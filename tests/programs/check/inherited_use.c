/* The child of a fork uses a few of many inherited blocks, and then ends as the argument says. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    COUNT = 100000,
    STRIDE = 10000,
    LARGE_BYTES = 1 << 20
};

static volatile char *idle[COUNT], *written[COUNT], *uneven[3], *large;
static void *freed, *resized;

#define MAKER(name)                                           \
    __attribute__((noinline)) static void *name(size_t bytes) \
    {                                                         \
        void *volatile block = malloc(bytes);                 \
        return block;                                         \
    }

MAKER(make_idle)
MAKER(make_written)
MAKER(make_uneven)
MAKER(make_large)
MAKER(make_freed)
MAKER(make_resized)
MAKER(make_late)

static void *use(void *unused)
{
    volatile char *late = make_late(40);
    late[0] = 1;
    for (int i = 0; i < COUNT; i += STRIDE)
        written[i][3] = 1;
    uneven[1][0] = 1;
    large[LARGE_BYTES - 1] = 1;
    free(freed);
    resized = realloc(resized, 3000);
    return unused;
}

static int wait_for_child(void)
{
    int status;
    return wait(&status) < 0;
}

int main(int argc, char **argv)
{
    for (int i = 0; i < COUNT; i++) {
        idle[i] = make_idle(24);
        written[i] = make_written(8);
    }
    for (volatile int i = 0; i < 3; i++)
        uneven[i] = make_uneven(100 + 200 * i);
    large = make_large(LARGE_BYTES);
    freed = make_freed(700);
    resized = make_resized(2000);
    if (argc != 2 || fork())
        return wait_for_child();
    if (strcmp(argv[1], "grandchild") == 0) {
        written[1][0] = 1;
        if (fork())
            _exit(wait_for_child());
    }
    pthread_t thread;
    if (strcmp(argv[1], "thread") != 0)
        use(NULL);
    else if (pthread_create(&thread, NULL, use, NULL) == 0)
        pthread_join(thread, NULL);
    if (strcmp(argv[1], "kill") == 0)
        raise(SIGKILL);
    return 0;
}
