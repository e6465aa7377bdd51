/* Dies in the way that its first argument names. The second says under what circumstance: in a
 * "thread" that never allocates, with all signals "blocked", or with a handler that "reraises",
 * "aborts", "resets" or "exits". */
#include <assert.h>
#include <emmintrin.h>
#include <fenv.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CASE(name) __attribute__((noinline)) static void name(void)

static int *volatile nowhere;
static void (*volatile nothing)(void);
static volatile int zero, sink, minus_one = -1, least = INT_MIN;
static volatile size_t too_many = 40, huge = 64 << 20;
static const int table[4] = {1, 2, 3, 4};
static unsigned char not_code[16] = {0xc3};
static void *volatile anywhere;

static void *map_page(int protection, int flags, int fd)
{
    return mmap(NULL, 4096, protection, flags, fd, 0);
}

CASE(null_read)
{
    sink = nowhere[4];
}
CASE(null_write)
{
    *nowhere = 1;
}
CASE(null_call)
{
    nothing();
    sink++;
}
CASE(null_string)
{
    sink = strlen((char *)nowhere);
}
CASE(unmapped)
{
    sink = *(volatile int *)0x7000dead0000;
}
CASE(impossible)
{
    anywhere = (void *)0x4141414141414141;
    *(int *)anywhere = 1;
}
CASE(impossible_call)
{
    nothing = (void (*)(void))0x4141414141414141;
    nothing();
    sink++;
}
CASE(literal)
{
    anywhere = "literal";
    *(char *)anywhere = 1;
}
CASE(constant)
{
    anywhere = (void *)table;
    *(int *)anywhere = 1;
}
CASE(guarded)
{
    sink = *(volatile int *)map_page(PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}
CASE(data_call)
{
    nothing = (void (*)(void))not_code;
    nothing();
    sink++;
}
CASE(beyond_file)
{
    sink = *(volatile int *)map_page(PROT_READ, MAP_SHARED, memfd_create("empty", 0));
}
CASE(misaligned)
{
    anywhere = not_code + 1 + (uintptr_t)not_code % 2;
    _mm_store_si128(anywhere, _mm_setzero_si128());
}
CASE(divide)
{
    sink = sink / zero;
}
CASE(divide_least)
{
    sink = least / minus_one;
}
CASE(divide_float)
{
    feenableexcept(FE_DIVBYZERO);
    sink = 1.5 / zero;
}
CASE(trap)
{
    __builtin_trap();
}
CASE(privileged)
{
    __asm__ volatile("hlt");
}
CASE(breakpoint)
{
    __asm__ volatile("int3; nop");
}
CASE(aborts)
{
    abort();
}
CASE(asserts)
{
    assert(zero == 1 && "\033[2J<b>");
}
CASE(smash)
{
    char small[8];
    anywhere = small;
    memset(anywhere, 1, too_many - 16);
}
CASE(fortified)
{
    static char small[8], large[64];
    __builtin___memcpy_chk(small, large, too_many, sizeof small);
    sink = *small;
}
CASE(frees_twice)
{
    anywhere = malloc(24);
    free(anywhere);
    free(anywhere);
    sink++;
}
CASE(raises)
{
    raise(SIGUSR1);
    sink++;
}
CASE(alarmed)
{
    ualarm(1000, 0);
    pause();
    sink++;
}
CASE(large_frame)
{
    volatile char room[huge];
    room[0] = 1;
    sink = room[0];
}

CASE(broken_pipe)
{
    int ends[2];
    signal(SIGPIPE, SIG_DFL);
    sink = pipe(ends) + close(ends[0]);
    sink = write(ends[1], "x", 1);
}

CASE(killed)
{
    int ends[2];
    sink = pipe(ends);
    if (fork() == 0) {
        close(ends[1]);
        prctl(PR_SET_NAME, "assassin");
        kill(getppid(), SIGTERM);
        _exit(read(ends[0], ends, 1));
    }
    pause();
    sink++;
}

__attribute__((noinline)) static int pong(int depth);

__attribute__((noinline)) static int ping(int depth)
{
    volatile char room[200];
    room[0] = depth;
    return zero ? 0 : pong(depth + 1) + room[0];
}

static int pong(int depth)
{
    return ping(depth + 1) + sink;
}

CASE(recurse)
{
    sink = ping(0);
}

static void handle(int number)
{
    const char *circumstance = getenv("CIRCUMSTANCE");
    if (strcmp(circumstance, "aborts") == 0)
        abort();
    if (strcmp(circumstance, "exits") == 0)
        _exit(0);
    signal(number, SIG_DFL);
    if (strcmp(circumstance, "reraises") == 0)
        raise(number);
}

static void *in_thread(void *function)
{
    prctl(PR_SET_NAME, "worker");
    ((void (*)(void))function)();
    return anywhere;
}

#define ROW(name)   \
    {               \
#name, name \
    }

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*function)(void);
    } cases[] = {ROW(null_read),  ROW(null_write), ROW(null_call),       ROW(null_string),
                 ROW(unmapped),   ROW(impossible), ROW(impossible_call), ROW(literal),
                 ROW(constant),   ROW(guarded),    ROW(data_call),       ROW(beyond_file),
                 ROW(misaligned), ROW(divide),     ROW(divide_least),    ROW(divide_float),
                 ROW(trap),       ROW(privileged), ROW(breakpoint),      ROW(aborts),
                 ROW(asserts),    ROW(smash),      ROW(fortified),       ROW(frees_twice),
                 ROW(raises),     ROW(alarmed),    ROW(large_frame),     ROW(broken_pipe),
                 ROW(killed),     ROW(recurse)};
    size_t i = 0;
    while (strcmp(cases[i].name, argv[1]) != 0)
        i++;
    if (argc > 2 && strcmp(argv[2], "thread") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, in_thread, cases[i].function);
        pthread_join(thread, NULL);
    } else if (argc > 2 && strcmp(argv[2], "blocked") == 0) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, NULL);
    } else if (argc > 2) {
        static char room[1 << 16];
        struct sigaction action = {.sa_handler = handle, .sa_flags = SA_ONSTACK};
        setenv("CIRCUMSTANCE", argv[2], 1);
        sigaltstack(&(stack_t){room, 0, sizeof room}, NULL);
        sigaction(SIGSEGV, &action, NULL);
        sigaction(SIGBUS, &action, NULL);
        sigaction(SIGFPE, &action, NULL);
        if (strcmp(argv[2], "exits") == 0)
            sigaction(SIGABRT, &action, NULL);
    }
    cases[i].function();
    return sink - sink;
}
