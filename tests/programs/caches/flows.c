/* Ways in which a program can leave a call or a thread, each around a known number of misses. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noipa)) static

enum {
    LINES = 4096, /* far more than D1 has */
    LINE_BYTES = 64,
};

static _Alignas(LINE_BYTES) volatile char lines[LINES * LINE_BYTES];
static sigjmp_buf way_back;
static ucontext_t caller, coroutine;
static volatile sig_atomic_t alarms;

/* Every read misses D1. */
APART void sweep(int times)
{
    for (int time = 0; time < times; time++)
        for (int i = 0; i < LINES; i++)
            (void)lines[i * LINE_BYTES];
}

APART void briefly(int i)
{
    (void)lines[i % LINES * LINE_BYTES];
}

APART void often(void)
{
    for (int i = 0; i < 30 * LINES; i++)
        briefly(i);
}

APART void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    else
        sweep(20);
}

APART void deeply(void)
{
    descend(100000);
}

APART void jumping(void)
{
    sweep(7);
    siglongjmp(way_back, 1);
}

static void on_fault(int number)
{
    siglongjmp(way_back, number);
}

APART void faulting(void)
{
    sweep(3);
    lines[0] = lines[1] + *(volatile char *)8;
}

APART void yielding(void)
{
    for (;;) {
        sweep(2);
        swapcontext(&coroutine, &caller);
    }
}

APART void calls(void)
{
    static char stack[1 << 16];
    often();
    deeply();
    if (!sigsetjmp(way_back, 1))
        jumping();
    signal(SIGSEGV, on_fault);
    for (volatile int i = 0; i < 4; i++)
        if (!sigsetjmp(way_back, 1))
            faulting();
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&coroutine, yielding, 0);
    for (int i = 0; i < 5; i++) {
        swapcontext(&caller, &coroutine);
        sweep(1);
    }
}

APART void *working(void *unused)
{
    sweep(200);
    return unused;
}

APART void threads(void)
{
    pthread_t workers[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&workers[i], NULL, working, NULL);
    for (int i = 0; i < 3; i++)
        pthread_join(workers[i], NULL);
}

APART void forking(void)
{
    sweep(9);
    sweep(fork() ? 1 : 5);
    wait(NULL);
}

APART void dying(void)
{
    sweep(11);
    raise(SIGKILL);
}

static void on_alarm(int number)
{
    alarms += number == SIGALRM;
}

/* Most of these signals find the simulation in the middle of a miss. The loop never needs the
 * engine, so one that was not passed on would leave it running for ever. */
APART void interrupted(void)
{
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (unsigned i = 0; alarms < 500; i++)
        (void)lines[i % LINES * LINE_BYTES];
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"calls", calls},
                 {"threads", threads},
                 {"forking", forking},
                 {"dying", dying},
                 {"interrupted", interrupted}};
    for (int i = 1; i < argc; i++)
        for (size_t k = 0; k < sizeof cases / sizeof *cases; k++)
            if (strcmp(argv[i], cases[k].name) == 0)
                cases[k].run();
    return 0;
}
