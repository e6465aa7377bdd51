/* Uses %gs in every way, in two threads, a child and a handler, under a storm of signals. */
#include <asm/prctl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static sigjmp_buf escape;
static volatile long ticks, ticks_astray;
static _Thread_local long own_mark;

static long read_gs(long offset)
{
    long value;
    __asm__ volatile("mov %%gs:(%1), %0" : "=r"(value) : "r"(offset) : "memory");
    return value;
}

static long *base(void)
{
    long *value;
    __asm__ volatile("rdgsbase %0" : "=r"(value));
    return value;
}

static long answer(void)
{
    return 42;
}

static void on_tick(int number)
{
    (void)number;
    ticks++;
    ticks_astray += own_mark && read_gs(0) != own_mark;
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    printf("fault at %p with base %p\n", info->si_addr, (void *)base());
    siglongjmp(escape, 1);
}

static void *work(void *mark)
{
    long *words = calloc(4, sizeof *words), rounds = 0;
    words[0] = (long)mark;
    words[2] = (long)answer;
    printf("inherited %ld\n", read_gs(0));
    __asm__ volatile("wrgsbase %0" : : "r"(words) : "memory");
    own_mark = (long)mark;
    for (long until = ticks + 200; ticks < until; rounds++)
        __asm__ volatile("incq %%gs:8" : : : "memory");
    long called, source = 0, copied;
    __asm__ volatile("sub $128, %%rsp; call *%%gs:16; add $128, %%rsp" : "=a"(called) : : "memory");
    __asm__ volatile("lodsq %%gs:(%%rsi), %%rax" : "=a"(copied), "+S"(source) : : "memory");
    printf("counted %d, called %ld, copied %ld\n", words[1] == rounds, called, copied);
    own_mark = 0;
    free(words);
    return NULL;
}

int main(void)
{
    static long words[1] = {7}, *given;
    setvbuf(stdout, NULL, _IONBF, 0);
    __asm__ volatile("nopl %gs:(%rax)");
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    syscall(SYS_arch_prctl, ARCH_SET_GS, 0x1000);
    if (!sigsetjmp(escape, 1))
        read_gs(8);
    printf("too high %ld\n", syscall(SYS_arch_prctl, ARCH_SET_GS, -1L));
    syscall(SYS_arch_prctl, ARCH_SET_GS, words);
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, work, (void *)11);
    pthread_join(thread, NULL);
    if (!fork())
        _exit((int)read_gs(0));
    int status;
    wait(&status);
    syscall(SYS_arch_prctl, ARCH_GET_GS, &given);
    printf("child %d, kept %d\n", WEXITSTATUS(status), given == words && base() == words);
    work((void *)13);
    printf("%ld astray\n", ticks_astray);
    return 0;
}
