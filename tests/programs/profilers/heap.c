/* Each argument names a way to use memory, for Massif and DHAT. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <valgrind/dhat.h>
#include <wchar.h>

#define APART __attribute__((noinline))

static void *volatile kept[1000];
static volatile size_t zero;

APART static void *wrapper(size_t bytes)
{
    return kept[0] = malloc(bytes);
}

static inline __attribute__((always_inline)) void *inlined_wrapper(size_t bytes)
{
    return wrapper(bytes);
}

APART static void *scratch(size_t bytes)
{
    return calloc(bytes, 1);
}

APART static void *nested(int depth, size_t bytes)
{
    return depth ? nested(depth - 1, bytes) : wrapper(bytes);
}

static void blocks(void)
{
    void *first = wrapper(10000), *second = inlined_wrapper(4001), *deep = nested(5, 2500);
    void *small = malloc(20), *smaller = malloc(1);
    void *ignored = scratch(3000);
    first = realloc(realloc(realloc(first, 20000), 500), 700);
    for (int i = 1; i < 400; i++) {
        kept[i] = wrapper(160);
        if (i % 8 == 0)
            free(kept[i - 1]), kept[i - 1] = NULL;
    }
    for (int i = 1; i < 400; i++)
        free(kept[i]);
    free(first), free(second), free(deep), free(small), free(smaller), free(ignored);
}

static void regrown(void)
{
    free(realloc(scratch(3000), 6000));
    free(wrapper(100));
}

APART static int descend(int depth)
{
    volatile char frame[1000];
    frame[0] = 1;
    return depth ? descend(depth - 1) + frame[0] : 0;
}

static void stack(void)
{
    kept[1] = malloc(50000);
    descend(500);
    free(kept[1]);
}

static void large_frame(void)
{
    volatile char frame[(4 << 20) + zero];
    frame[0] = descend(10);
}

static ucontext_t home, away;

static void visit(void)
{
    descend(600);
}

static void coroutine(void)
{
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = malloc(1 << 20), .ss_size = 1 << 20};
    away.uc_link = &home;
    makecontext(&away, visit, 0);
    swapcontext(&home, &away);
    descend(100);
}

static void *descend_apart(void *unused)
{
    descend(2000);
    return unused;
}

static void thread_stack(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, descend_apart, NULL);
    pthread_join(thread, NULL);
}

static void *churn(void *unused)
{
    for (int i = 0; i < 20000; i++)
        free(realloc(malloc(64), 128));
    return unused;
}

static void threads(void)
{
    pthread_t all[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&all[i], NULL, churn, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(all[i], NULL);
}

APART static char *map_pages(size_t bytes)
{
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

APART static void grow_break(void)
{
    kept[1] = sbrk(1 << 20);
}

static void pages(void)
{
    free(malloc(1));
    char *start = map_pages(64 << 20);
    munmap(start + (16 << 20), 8 << 20);
    grow_break();
    free(wrapper(32 << 20));
}

static void spin(void)
{
    kept[1] = malloc(1000);
    for (volatile int i = 0; i < 1000000; i++)
        continue;
    kept[2] = malloc(2000);
}

static void pause_between(void)
{
    kept[1] = malloc(1000);
    usleep(100000);
    kept[2] = malloc(2000);
}

static void forked(void)
{
    kept[1] = wrapper(1000);
    if (fork() == 0)
        free(scratch(5000));
    else
        wait(NULL);
}

static void killed(void)
{
    kept[1] = wrapper(1000);
    kill(getpid(), SIGKILL);
}

static void own_blocks(void)
{
    static char room[10000];
    free(malloc(zero));
    VALGRIND_MALLOCLIKE_BLOCK(room, 1000, 0, 0);
    VALGRIND_MALLOCLIKE_BLOCK(room + 5000, 3001, 0, 0);
    VALGRIND_RESIZEINPLACE_BLOCK(room, 1000, 2000, 0);
    VALGRIND_FREELIKE_BLOCK(room + 5000, 0);
    VALGRIND_FREELIKE_BLOCK(room + 1, 0);
}

static void copies(void)
{
    static char to[500], from[500] = "hello";
    static wchar_t wide_to[50], wide_from[50] = L"abc";
    for (int i = 0; i < 3; i++)
        memcpy(to, from, 100);
    memcpy(to, from, zero);
    memmove(to + 1, to, 11);
    mempcpy(to, from, 12);
    strcpy(to, from);
    stpcpy(to, from);
    strncpy(to, from, 20);
    strncpy(to, from, 3);
    stpncpy(to, from, 20);
    strcat(to, from);
    strncat(to, from, 3);
    wcscpy(wide_to, wide_from);
    wmemcpy(wide_to, wide_from, 7);
    free(strdup(from));
    bcopy(from, to, 13);
}

APART static void event(size_t weight)
{
    DHAT_AD_HOC_EVENT(weight);
}

static void events(void)
{
    for (int i = 0; i < 5; i++)
        event(i);
    event(1000);
    DHAT_AD_HOC_EVENT(1);
}

static void histogram(void)
{
    volatile long *counted = malloc(8000), *plain = malloc(8000);
    for (int round = 0; round < 600; round++) {
        if (round == 300)
            DHAT_HISTOGRAM_MEMORY(counted);
        counted[3] = plain[3] = round;
        counted[900 + round % 2] = round;
    }
    free((void *)counted), free((void *)plain);
}

int main(int argc, char **argv)
{
#define CASE(name)  \
    {               \
#name, name \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(blocks),    CASE(stack),   CASE(thread_stack), CASE(threads),
                 CASE(pages),     CASE(spin),    CASE(forked),       CASE(pause_between),
                 CASE(killed),    CASE(copies),  CASE(own_blocks),   CASE(events),
                 CASE(histogram), CASE(regrown), CASE(large_frame),  CASE(coroutine)};
    for (int i = 1; i < argc; i++)
        for (size_t j = 0; j < sizeof cases / sizeof *cases; j++)
            if (strcmp(argv[i], cases[j].name) == 0)
                cases[j].run();
    return 0;
}
