/* Each argument names a way to steer Callgrind. The functions whose names start with "w_" make no
 * requests and call nothing of a library's, so their counts are the same under every tool. */
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <valgrind/cachegrind.h>
#include <valgrind/callgrind.h>

#define APART __attribute__((noinline))
#define WORK(name, turns)                        \
    APART static void name(void)                 \
    {                                            \
        for (long i = 0; i < (turns); i++)       \
            sum += table[i * 64 % sizeof table]; \
    }

static volatile long sum;
static volatile char table[1 << 16];
static jmp_buf way_out;

WORK(w_before, 10000)
WORK(w_inner, 1000)
WORK(w_middle, 2000)
WORK(w_after, 3000)

APART static void w_outer(void)
{
    w_middle();
    w_inner();
    w_middle();
}

APART static void w_recursive(int depth)
{
    w_inner();
    if (depth)
        w_recursive(depth - 1);
}

APART static int w_choose(int i)
{
    switch (i % 7) {
    case 0:
        return sum += 3;
    case 1:
        return sum -= 5;
    case 2:
        return sum ^= 7;
    case 3:
        return sum *= 11;
    case 4:
        return sum |= 13;
    default:
        return i % 3 ? 0 : sum;
    }
}

APART static void w_atomics(void)
{
    static atomic_long count;
    for (int i = 0; i < 25; i++)
        count++, atomic_exchange(&count, i);
}

APART static void w_system_calls(void)
{
    for (long i = 0, result; i < 7; i++)
        __asm__ volatile("syscall" : "=a"(result) : "a"(110) : "rcx", "r11", "memory");
}

APART static void w_rare(void)
{
    w_atomics();
    w_system_calls();
}

APART static void jumps_out(void)
{
    w_middle();
    longjmp(way_out, 1);
}

APART static void exits(void)
{
    w_middle();
    exit(0);
}

static void plain(void)
{
    w_before();
    w_outer();
    w_inner();
    w_outer();
    w_recursive(3);
    if (!setjmp(way_out))
        jumps_out();
    for (int i = 0; i < 100; i++)
        w_choose(i);
    w_rare();
    w_after();
}

static void dumps(void)
{
    w_before();
    CALLGRIND_ZERO_STATS;
    w_outer();
    w_rare();
    CALLGRIND_DUMP_STATS_AT("the bench");
    w_inner();
    CALLGRIND_DUMP_STATS;
    w_after();
}

static void toggles(void)
{
    w_before();
    CALLGRIND_TOGGLE_COLLECT;
    w_outer();
    CALLGRIND_TOGGLE_COLLECT;
    w_after();
}

static void starts(void)
{
    w_before();
    CALLGRIND_START_INSTRUMENTATION;
    w_outer();
    CALLGRIND_TOGGLE_COLLECT;
    w_recursive(1);
    CALLGRIND_STOP_INSTRUMENTATION;
    w_middle();
    CALLGRIND_START_INSTRUMENTATION;
    w_after();
    CALLGRIND_STOP_INSTRUMENTATION;
}

static void cachegrind_starts(void)
{
    w_before();
    CACHEGRIND_START_INSTRUMENTATION;
    w_outer();
    CACHEGRIND_STOP_INSTRUMENTATION;
    w_after();
}

static void *dump_apart(void *unused)
{
    w_outer();
    CALLGRIND_DUMP_STATS_AT("apart");
    w_middle();
    return unused;
}

static void threads(void)
{
    pthread_t thread;
    w_before();
    pthread_create(&thread, NULL, dump_apart, NULL);
    pthread_join(thread, NULL);
    w_after();
}

static void *dump_often(void *unused)
{
    for (int i = 0; i < 10; i++) {
        for (int j = 0; j < 50; j++)
            w_outer();
        CALLGRIND_DUMP_STATS;
    }
    return unused;
}

static void crowd(void)
{
    pthread_t all[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&all[i], NULL, dump_often, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(all[i], NULL);
}

APART static void forks(void)
{
    if (fork())
        wait(NULL);
    else
        w_inner();
}

static void forked(void)
{
    forks();
    w_after();
}

static void unknown(void)
{
    VALGRIND_DO_CLIENT_REQUEST_STMT(VG_USERREQ__DUMP_STATS + 99, 0, 0, 0, 0, 0);
}

static void monitor(void)
{
    VALGRIND_MONITOR_COMMAND("status");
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
    } cases[] = {CASE(plain),   CASE(dumps), CASE(toggles), CASE(starts),  CASE(cachegrind_starts),
                 CASE(threads), CASE(crowd), CASE(forked),  CASE(unknown), CASE(exits),
                 CASE(monitor)};
    for (int i = 1; i < argc; i++)
        for (size_t j = 0; j < sizeof cases / sizeof *cases; j++)
            if (strcmp(argv[i], cases[j].name) == 0)
                cases[j].run();
    return 0;
}
