/* Each argument names a case for the tests of gdb. They run in order. */
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int g_value, g_sink;
char g_buffer[16], *g_cache;
atomic_int g_hits;
static char **next_argument;

int add(int a, int b)
{
    return a + b;
}

int wait_for_file(void)
{
    puts("in the call");
    fflush(stdout);
    while (access("go", F_OK) != 0)
        usleep(1000);
    return 1;
}

void marker(int number)
{
    g_hits += number >= 0;
}

static int *freed(void)
{
    int *block = calloc(1, sizeof *block);
    free(block);
    return block;
}

static void error(void)
{
    g_sink = *freed();
}

static void another_error(void)
{
    *freed() = 1;
}

static void kinds(void)
{
    int *block = freed(), *unset = malloc(sizeof *unset);
    free(block); /* twice */
    if (*unset)  /* unset */
        g_sink++;
    char *bytes = malloc(4);
    int ends[2];
    memcpy(bytes, *next_argument ? "four" : "five", 4 + !!block); /* routine */
    if (pipe(ends) == 0)
        g_sink = write(ends[1], block, 4); /* system call */
    free(bytes);
    free(unset);
}

/* The load that is the error lies between the instructions that set and use all of these. */
static void registers(void)
{
    static const long pattern[4] = {11, 12, 13, 14};
    long r10, r11, upper[4] = {0};
    double top;
    char carry;
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vmovdqu %0, %%ymm9" : : "m"(pattern));
    __asm__ volatile("mov $0x1010, %%r10; mov $0x1111, %%r11; movq %%r10, %%xmm8; fldpi; stc\n"
                     "mov (%%rdi), %%eax\n"
                     "setc %0; mov %%r10, %1; mov %%r11, %2; fstpl %3"
                     : "=m"(carry), "=m"(r10), "=m"(r11), "=m"(top)
                     : "D"(calloc(1, 2))
                     : "rax", "r10", "r11", "xmm8");
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vmovdqu %%ymm9, %0; vzeroupper" : "=m"(upper));
    printf("carry %d r10 %lx r11 %lx top %.2f upper %ld\n", carry, r10, r11, top, upper[3]);
}

static void accesses(void)
{
    int ends[2];
    g_value = 1;
    g_sink = g_value; /* reads */
    memcpy(g_buffer, *next_argument ? "copied" : "copied", strlen("copied") + g_value);
    if (pipe(ends) == 0 && write(ends[1], "kernel", 7) == 7)
        g_sink = read(ends[0], g_buffer, 7);
}

static void plugin(void)
{
    void *library = dlopen("./libplugin.so", RTLD_NOW);
    printf("plugin %d\n", ((int (*)(int))dlsym(library, "plugin_entry"))(20));
}

static void *hit_often(void *unused)
{
    for (int i = 0; i < 50; i++)
        marker(i);
    return unused;
}

static void *nap_often(void *failures)
{
    while (g_hits < 200)
        *(int *)failures += poll(NULL, 0, 1) != 0;
    return NULL;
}

static void crowd(void)
{
    pthread_t threads[5];
    int failures = 0;
    pthread_create(&threads[4], NULL, nap_often, &failures);
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, hit_often, NULL);
    for (int i = 0; i < 5; i++)
        pthread_join(threads[i], NULL);
    printf("hits %d failures %d\n", g_hits, failures);
}

static void on_signal(int number)
{
    g_value += number;
}

static void signals(void)
{
    signal(SIGUSR1, on_signal);
    signal(SIGALRM, on_signal);
    raise(SIGALRM);
    raise(SIGUSR1);
    raise(SIGUSR1);
    printf("signals %d\n", g_value);
}

static void crash(void)
{
    *(volatile int *)8 = 1;
}

/* poll is one of the calls that fail after a handler, whatever its flags are. */
static void asks(void)
{
    char line[64] = "";
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGINT);
    sigprocmask(SIG_BLOCK, &all, NULL);
    puts("asking");
    fflush(stdout);
    int result = poll(&(struct pollfd){.events = POLLIN}, 1, -1);
    printf("poll %d, got %s", result, fgets(line, sizeof line, stdin));
}

static void *read_line(void *line)
{
    return read(STDIN_FILENO, line, 63) > 0 ? line : NULL;
}

static void error_beside_reader(void)
{
    char line[64] = "";
    pthread_t reader;
    pthread_create(&reader, NULL, read_line, line);
    usleep(100000);
    error();
    puts("joining");
    pthread_join(reader, NULL);
    printf("reader got %s", line);
}

static void spins(void)
{
    puts("spinning");
    fflush(stdout);
    while (!*(volatile int *)&g_value)
        clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
}

static void waits(void)
{
    wait_for_file();
}

static void child(void)
{
    int status;
    fflush(stdout);
    if (fork() == 0) {
        marker(1);
        another_error();
        exit(7);
    }
    wait(&status);
    printf("child %d\n", WEXITSTATUS(status));
}

static void spawns(void)
{
    printf("shell %d\n", WEXITSTATUS(system("exit 4")));
}

static void executes(void)
{
    fflush(stdout);
    execv("/proc/self/exe", next_argument - 1);
}

static void marks(void)
{
    marker(1);
}

static void *hold_upper_half(void *unused)
{
    static const long pattern[4] = {21, 22, 23, 24};
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vmovdqu %0, %%ymm9" : : "m"(pattern));
    g_value = 1;
    __asm__ volatile("mov $0x1010, %%r10; 1: jmp 1b" : : : "r10");
    return unused;
}

static void *sleep_long(void *unused)
{
    sleep(100);
    return unused;
}

static void company(void)
{
    pthread_t thread;
    char *secret = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 12; i++)
        secret[i] = 'm' + i;
    madvise(secret, 4096, MADV_DONTDUMP);
    g_cache = malloc(1 << 20);
    pthread_create(&thread, NULL, sleep_long, NULL);
    pthread_create(&thread, NULL, hold_upper_half, NULL);
    while (!*(volatile int *)&g_value)
        usleep(1000);
    usleep(50000);
}

#define CASE(name)  \
    {               \
#name, name \
    }

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(error),    CASE(another_error), CASE(kinds),  CASE(registers),
                 CASE(accesses), CASE(plugin),        CASE(crowd),  CASE(signals),
                 CASE(crash),    CASE(abort),         CASE(asks),   CASE(error_beside_reader),
                 CASE(spins),    CASE(waits),         CASE(child),  CASE(spawns),
                 CASE(executes), CASE(marks),         CASE(company)};
    for (next_argument = argv + 1; next_argument < argv + argc;) {
        const char *name = *next_argument++;
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
            if (strcmp(name, cases[i].name) == 0)
                cases[i].run();
    }
    puts("the end");
    return 3;
}
