/* Situations that trouble heap trackers. The argument names one. Each loses 777 bytes in `lose`,
 * and what it prints must be the same under dowse. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "support.h"

#define SITUATION(name) __attribute__((noinline)) void name(void)

static char *self;
static atomic_bool is_over;

SITUATION(lose)
{
    KEEP(malloc(777));
}

SITUATION(churn)
{
    void *block = malloc(40);
    KEEP(block);
    free(block);
}

static void *lose_in_thread(void *unused)
{
    lose();
    return NULL;
}

static void *churn_until_over(void *unused)
{
    while (!is_over)
        churn();
    return NULL;
}

static void in_thread(void *(*start)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, start, NULL);
    pthread_join(thread, NULL);
}

static void beside_churn(void (*work)(void))
{
    pthread_t thread;
    pthread_create(&thread, NULL, churn_until_over, NULL);
    work();
    is_over = 1;
    pthread_join(thread, NULL);
}

static void print_status(pid_t child)
{
    int status;
    waitpid(child, &status, 0);
    printf("%d\n", status);
}

SITUATION(failed_dlsym)
{
    printf("%p %d\n", dlsym(RTLD_NEXT, "no_such_symbol"), dlerror() != NULL);
    lose();
}

static pthread_key_t key;

static void in_last_round(void *round)
{
    if ((size_t)round < 4)
        pthread_setspecific(key, (char *)round + 1);
    else
        lose();
}

static void *set_key(void *unused)
{
    pthread_setspecific(key, (void *)1);
    return NULL;
}

SITUATION(thread_destructor)
{
    pthread_key_create(&key, in_last_round);
    in_thread(set_key);
}

static int allocate_in_callback(struct dl_phdr_info *info, size_t size, void *unused)
{
    churn();
    return 0;
}

static void iterate_modules(void)
{
    for (int i = 0; i < 5000; i++)
        dl_iterate_phdr(allocate_in_callback, NULL);
}

SITUATION(loader_callback)
{
    beside_churn(iterate_modules);
    lose();
}

static void fork_often(void)
{
    for (int i = 0; i < 10; i++) {
        pid_t child = fork();
        if (child == 0) {
            churn();
            _exit(i);
        }
        print_status(child);
    }
}

SITUATION(fork_beside_thread)
{
    beside_churn(fork_often);
    lose();
}

SITUATION(vfork_and_spawn)
{
    pid_t child = vfork();
    if (child == 0) {
        execl("/no/such/program", "it", NULL);
        _exit(5);
    }
    print_status(child);
    posix_spawn(&child, self, NULL, NULL, (char *[]){self, "churn", NULL}, environ);
    print_status(child);
    lose();
}

SITUATION(empty_environment)
{
    execve(self, (char *[]){self, "lose", NULL}, (char *[]){NULL});
}

static volatile int handled;

static void allocate_in_handler(int number)
{
    churn();
    handled++;
}

/* The blocks are of two sizes that glibc keeps apart, so that its own state survives. */
SITUATION(interrupted_allocation)
{
    churn();
    signal(SIGALRM, allocate_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 2000}}, NULL);
    while (handled < 2000) {
        void *block = malloc(400);
        KEEP(block);
        free(block);
    }
    signal(SIGALRM, SIG_IGN);
    lose();
}

SITUATION(closed_descriptors)
{
    printf("%d\n", dup(0));
    fflush(stdout);
    close_range(0, ~0U, 0);
    in_thread(lose_in_thread);
}

SITUATION(own_signals)
{
    struct sigaction action;
    stack_t stack;
    sigset_t mask;
    sigprocmask(SIG_SETMASK, NULL, &mask);
    for (int number = 1; number < 32; number++)
        if (sigaction(number, NULL, &action) == 0)
            printf("%p %d\n", action.sa_handler, sigismember(&mask, number));
    sigaltstack(NULL, &stack);
    printf("%d\n", stack.ss_flags);
    sigfillset(&mask);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    kill(getpid(), SIGTERM);
    printf("%d\n", sigwaitinfo(&mask, NULL));
    lose();
}

SITUATION(kept_errno)
{
    errno = EDOM;
    lose();
    churn();
    printf("%d\n", errno);
    KEEP(malloc(~(size_t)0 / 2));
    printf("%d\n", errno);
}

static jmp_buf escape;

__attribute__((noinline)) static void descend(int depth, void (*at_bottom)(void))
{
    if (depth)
        descend(depth - 1, at_bottom);
    else
        at_bottom();
    KEEP(0);
}

static void jump_out(void)
{
    churn();
    longjmp(escape, 1);
}

SITUATION(after_longjmp)
{
    if (!setjmp(escape))
        descend(5, jump_out);
    lose();
    KEEP(0);
}

SITUATION(deep_recursion)
{
    descend(10000, lose);
}

SITUATION(in_coroutine)
{
    lose();
    KEEP(0);
}

SITUATION(coroutine)
{
    ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = malloc(16384), .ss_size = 16384};
    inner.uc_link = &outer;
    makecontext(&inner, in_coroutine, 0);
    swapcontext(&outer, &inner);
    free(inner.uc_stack.ss_sp);
}

static void lose_in_handler(int number)
{
    lose();
    KEEP(0);
}

SITUATION(signal_frame)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = lose_in_handler, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
    KEEP(0);
}

SITUATION(alternate_stack)
{
    stack_t stack = {.ss_sp = malloc(65536), .ss_size = 65536};
    sigaltstack(&stack, NULL);
    signal_frame();
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    free(stack.ss_sp);
}

SITUATION(generated_code)
{
    static const char calls_its_argument[] = "\x53\xff\xd7\x5b\xc3";
    void *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
    memcpy(code, calls_its_argument, sizeof calls_its_argument);
    ((void (*)(void (*)(void)))code)(lose);
}

static void run_plugin(const char *name, int flags)
{
    void *plugin = dlopen(name, RTLD_NOW | flags);
    if (!plugin)
        exit(puts(dlerror()));
    ((void (*)(void))dlsym(plugin, "plugin_run"))();
    dlclose(plugin);
}

/* They are found through the program's $ORIGIN, and load at one address. */
SITUATION(plugins)
{
    for (int i = 0; i < 4; i++)
        run_plugin(i % 2 ? "libsecond.so" : "libfirst.so", 0);
}

SITUATION(deep_binding)
{
    run_plugin("libfirst.so", RTLD_DEEPBIND);
}

SITUATION(replaced_binary)
{
    run_plugin("libfirst.so", 0);
    lose();
    checkpoint(1, NULL);
}

SITUATION(daemonised)
{
    if (daemon(1, 1) == 0) {
        checkpoint(1, NULL);
        lose();
    }
}

int main(int argc, char **argv)
{
    self = argv[0];
    ((void (*)(void))dlsym(RTLD_DEFAULT, argv[1]))();
    return 0;
}
