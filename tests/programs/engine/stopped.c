/* Has the probe of tests/probes/stops.c stop threads that spin, wait, start, end, fork and spawn.
 */
#include <pthread.h>
#include <regex.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STOPS = 40,
    ALL_IN_PLACE = 102 /* one waiter and two spinners */
};

static atomic_long progress;
static atomic_bool is_done;
static int ends[2];

__attribute__((noipa)) long stop_all(atomic_long *unchanging, long ends_spinning)
{
    return -1;
}

/* These go on until the probe changes r11. */
#define SPIN(way_back)                                                                \
    long count = 0;                                                                   \
    __asm__ volatile("xor %%r10d, %%r10d; xor %%r11d, %%r11d; lea 1f(%%rip), %%rax\n" \
                     "mov $0x5717, %%r15d\n"                                          \
                     "1: inc %%r10; mov %%r10, (%%rdi); lock incq (%%rsi)\n"          \
                     "test %%r11, %%r11; jnz 2f;" way_back "\n"                       \
                     "2: xor %%r15d, %%r15d"                                          \
                     :                                                                \
                     : "D"(&count), "S"(&progress)                                    \
                     : "rax", "r10", "r11", "r15", "memory");                         \
    return NULL

static void *spin_directly(void *unused)
{
    SPIN("jmp 1b");
}

static void *spin_indirectly(void *unused)
{
    SPIN("jmp *%%rax");
}

/* Any signal would interrupt this call, even one with SA_RESTART. */
static void *wait_in_kernel(void *unused)
{
    struct epoll_event event = {EPOLLIN};
    int fd = epoll_create1(0);
    epoll_ctl(fd, EPOLL_CTL_ADD, ends[0], &event);
    printf("epoll_wait gave %d\n", epoll_wait(fd, &event, 1, -1));
    return NULL;
}

/* It runs enough code to fill a tiny cache. */
static void *work(void *unused)
{
    regex_t pattern;
    regcomp(&pattern, "([a-c]+|x{2,3})*\\.[[:digit:]]$", REG_EXTENDED);
    regexec(&pattern, "abxx.1", 0, NULL, 0);
    regfree(&pattern);
    progress++;
    return NULL;
}

static void *come_and_go(void *unused)
{
    int failures = 0;
    do {
        pthread_t thread;
        pthread_create(&thread, NULL, work, NULL);
        pthread_join(thread, NULL);
        int status;
        pid_t child = fork();
        if (!child)
            _exit(stop_all(&progress, 0));
        failures += waitpid(child, &status, 0) != child || status;
        failures += !posix_spawn(&child, "/none", NULL, NULL, (char *[]){"none", NULL}, NULL);
    } while (!is_done);
    printf("%d failures\n", failures);
    return NULL;
}

static void *stop_often(void *unused)
{
    long wrong = 0;
    for (int i = 0; i < STOPS; i++) {
        wrong += stop_all(&progress, 0) != ALL_IN_PLACE;
        usleep(200);
    }
    return (void *)wrong;
}

int main(void)
{
    void *(*jobs[])(void *) = {spin_directly, spin_indirectly, wait_in_kernel, come_and_go};
    pthread_t threads[4], stopper;
    /* A SIGCHLD that comes while posix_spawn blocks it would interrupt the waiter, even alone. */
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    pipe(ends);
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, jobs[i], NULL);
    while (stop_all(&progress, 0) != ALL_IN_PLACE)
        usleep(1000);
    pthread_create(&stopper, NULL, stop_often, NULL);
    void *wrong = stop_often(NULL), *also_wrong;
    pthread_join(stopper, &also_wrong);
    printf("%ld stops missed a thread\n", (long)wrong + (long)also_wrong);
    stop_all(&progress, 1);
    write(ends[1], "", 1);
    for (int i = 0; i < 4; i++) {
        is_done = i == 3;
        pthread_join(threads[i], NULL);
    }
}
