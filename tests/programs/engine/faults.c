/* Usage: faults CIRCUMSTANCE FAULT [TIMES]. Makes a fault, and says whether it went on. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static sigjmp_buf escape;
static void (*fault)(void);
static int *volatile nowhere = (int *)16;

static volatile int *map_page(int protection)
{
    return mmap(NULL, 4096, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void null_write(void)
{
    *nowhere = 1;
}

static void null_call(void)
{
    void (*volatile nothing)(void) = NULL;
    nothing();
}

static void impossible_read(void)
{
    (void)*(volatile long *)((long)nowhere << 56);
}

static void unmapped_read(void)
{
    volatile int *page = map_page(PROT_READ);
    munmap((void *)page, 4096);
    (void)*page;
}

static void protected_write(void)
{
    *map_page(PROT_READ) = 1;
}

static void guard_read(void)
{
    volatile int *page = map_page(PROT_READ);
    mprotect((void *)page, 4096, PROT_NONE);
    (void)*page;
}

static void reserved_read(void)
{
    (void)*map_page(PROT_NONE);
}

static void protected_call(void)
{
    ((void (*)(void))map_page(PROT_READ))();
}

static void protected_block(void)
{
    static volatile int *block;
    block = aligned_alloc(4096, 4096);
    mprotect((void *)block, 4096, PROT_READ);
    *block = 1;
}

static void beyond_file(void)
{
    volatile int *page = mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    (void)*page;
}

static void deep_recursion(void)
{
    volatile char room[1000] = {0};
    if (!room[0])
        deep_recursion();
}

static void on_signal_escape(int number)
{
    siglongjmp(escape, number);
}

static void on_signal_exit(int number)
{
    _exit(number);
}

static void on_signal_reset(int number)
{
    signal(number, SIG_DFL);
}

static void on_signal_fault(int number)
{
    (void)number;
    fault();
}

static void handle(void (*handler)(int))
{
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
}

static void *work(void *unused)
{
    fault();
    return unused;
}

static void prepare(const char *circumstance)
{
    sigset_t all;
    sigfillset(&all);
    handle(strcmp(circumstance, "exits") == 0     ? on_signal_exit
           : strcmp(circumstance, "resets") == 0  ? on_signal_reset
           : strcmp(circumstance, "nested") == 0  ? on_signal_fault
           : strcmp(circumstance, "ignored") == 0 ? SIG_IGN
                                                  : on_signal_escape);
    if (strncmp(circumstance, "blocked", 7) == 0)
        sigprocmask(SIG_BLOCK, &all, NULL);
    if (strcmp(circumstance, "blocked-pending") == 0)
        kill(getpid(), SIGSEGV);
    if (strcmp(circumstance, "nested") == 0)
        guard_read();
    if (strcmp(circumstance, "blocked-thread") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, NULL);
        pthread_join(thread, NULL);
    }
}

#define CHOOSE(function) (fault = strcmp(argv[2], #function) == 0 ? function : fault)

int main(int argc, char **argv)
{
    CHOOSE(null_write), CHOOSE(null_call), CHOOSE(impossible_read), CHOOSE(unmapped_read);
    CHOOSE(protected_write), CHOOSE(guard_read), CHOOSE(protected_call), CHOOSE(protected_block);
    CHOOSE(reserved_read), CHOOSE(beyond_file), CHOOSE(deep_recursion);
    prepare(argv[1]);
    static int caught;
    for (volatile int left = argc > 3 ? atoi(argv[3]) : 1; left; left--) {
        if (sigsetjmp(escape, 1))
            caught++;
        else
            fault();
    }
    printf("caught %d\n", caught);
    return 0;
}
