/* Prints what signal handlers see. Every line is the same from one run to the next. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fenv.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

typedef void handler(int, siginfo_t *, void *);

extern const char __executable_start[];
static sigjmp_buf escape;
static volatile sig_atomic_t count;
static char signal_stack[1 << 16];
static int ends[2];

static void handle(int number, handler *function, int flags)
{
    sigaction(number, &(struct sigaction){.sa_sigaction = function, .sa_flags = SA_SIGINFO | flags},
              NULL);
}

static void set_timer(long us, int repeats)
{
    setitimer(ITIMER_REAL, &(struct itimerval){{0, repeats ? us : 0}, {0, us}}, NULL);
}

static unsigned long current_mask(void)
{
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    return mask.__val[0];
}

static void set_mask(unsigned long bits)
{
    sigprocmask(SIG_SETMASK, &(sigset_t){{bits}}, NULL);
}

static void describe(int number, siginfo_t *info, void *pointer)
{
    ucontext_t *context = pointer;
    stack_t stack;
    sigaltstack(NULL, &stack);
    printf("  signal %d code %d mask %lx then %lx stack %d rounding %d\n", number, info->si_code,
           current_mask(), context->uc_sigmask.__val[0], stack.ss_flags, fegetround());
}

static void describe_and_escape(int number, siginfo_t *info, void *pointer)
{
    describe(number, info, pointer);
    siglongjmp(escape, 1);
}

static void unprotect(int number, siginfo_t *info, void *pointer)
{
    describe(number, info, pointer);
    void *frames[16];
    int depth = backtrace(frames, 16);
    greg_t rip = ((ucontext_t *)pointer)->uc_mcontext.gregs[REG_RIP];
    printf("  at %llx on %lx, %d frames\n", rip - (greg_t)__executable_start,
           (uintptr_t)info->si_addr % 4096, depth);
    mprotect((char *)info->si_addr - 24, 4096, PROT_READ | PROT_WRITE);
}

static void resume_after_fault(void)
{
    volatile char *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    handle(SIGSEGV, unprotect, 0);
    fesetround(FE_UPWARD);
    page[24] = 7;
    printf("  wrote %d, rounding %d\n", page[24], fegetround());
    fesetround(FE_TONEAREST);
}

static int recurse(volatile int *above)
{
    volatile int room[64] = {*above};
    return *above < 0 ? 0 : recurse(room) + room[1];
}

static void overflow_stack(void)
{
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    handle(SIGSEGV, describe_and_escape, SA_ONSTACK);
    if (!sigsetjmp(escape, 1))
        recurse(&(int){1});
    if (!sigsetjmp(escape, 1))
        ((void (*)(void))signal_stack)();
    if (!sigsetjmp(escape, 1))
        ((void (*)(void))8)();
    int result = sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = 100}, NULL);
    printf("  too small: %d %d\n", result, errno);
}

static void order_and_flags(void)
{
    handle(SIGUSR1, describe, SA_NODEFER);
    handle(SIGUSR2, describe, SA_RESETHAND);
    handle(SIGRTMIN, describe, 0);
    set_mask(~0UL);
    raise(SIGUSR2);
    raise(SIGUSR1);
    sigqueue(getpid(), SIGRTMIN, (union sigval){0});
    sigqueue(getpid(), SIGRTMIN, (union sigval){0});
    set_mask(0);
    struct sigaction old;
    sigaction(SIGUSR2, NULL, &old);
    printf("  reset: %d, kill: %d\n", old.sa_handler == SIG_DFL, sigaction(SIGKILL, &old, NULL));
}

static void wait_with_masks(void)
{
    handle(SIGUSR1, describe, 0);
    set_mask(0xa00);
    raise(SIGUSR1);
    printf("  sigsuspend: %d\n", sigsuspend(&(sigset_t){{0x1}}));
    raise(SIGUSR1);
    printf("  ppoll: %d\n", ppoll(NULL, 0, NULL, &(sigset_t){{0x2}}));
    raise(SIGUSR1);
    printf("  pselect: %d\n", pselect(0, NULL, NULL, NULL, NULL, &(sigset_t){{0x4}}));
    printf("  mask %lx\n", current_mask());
    set_mask(0);
}

static void feed_pipe(int number, siginfo_t *info, void *pointer)
{
    (void)number, (void)info, (void)pointer;
    count += write(ends[1], "x", 1);
}

static void do_nothing(int number, siginfo_t *info, void *pointer)
{
    (void)number, (void)info, (void)pointer;
}

/* A read would wait for ever if the signal came just before it and were kept back. */
static void interrupt_calls(void)
{
    char byte;
    handle(SIGALRM, feed_pipe, SA_RESTART);
    long got = pipe(ends);
    for (int i = 0; i < 3000; i++) {
        set_timer(1 + i % 12, 0);
        got += read(ends[0], &byte, 1);
    }
    handle(SIGALRM, do_nothing, 0);
    set_timer(2000, 1);
    long result = read(ends[0], &byte, 1);
    printf("  restarted %ld, then %ld %d\n", got, result, errno);
    set_timer(0, 0);
}

static _Atomic int stray_addresses;
static uintptr_t routines_start, routines_end;

/* Under `check` and `usage`, the string routines are those in the engine's executable. */
static void find_routines(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[4200]; fgets(line, sizeof line, maps);)
        if (strstr(line, " r-xp ") && strstr(line, "/dowse-engine"))
            sscanf(line, "%lx-%lx", &routines_start, &routines_end);
    fclose(maps);
    /* The exemption holds only where libc's own routine has really been replaced. */
    size_t (*volatile routine)(const char *) = strlen;
    if ((uintptr_t)routine < routines_start || (uintptr_t)routine >= routines_end)
        routines_start = routines_end = 0;
}

/* It destroys every kind of register that it can. */
static void disturb(int number, siginfo_t *info, void *pointer)
{
    (void)number, (void)info;
    static __thread char scratch[512];
    memset(scratch, ++count, sizeof scratch - count % 2);
    const char *rip = (const char *)((ucontext_t *)pointer)->uc_mcontext.gregs[REG_RIP];
    struct dl_find_object module;
    bool is_in_routine = (uintptr_t)rip >= routines_start && (uintptr_t)rip < routines_end;
    if (!is_in_routine && _dl_find_object((void *)rip, &module) != 0)
        stray_addresses++;
}

__attribute__((noinline)) static uint64_t mix(uint64_t value, const char *text)
{
    return value * 31 + strlen(text);
}

static void *compute(void *result)
{
    static const char text[] = "a text that is long enough for the vector routines to loop over it";
    uint64_t (*volatile indirect)(uint64_t, const char *) = mix;
    __uint128_t sum = 1;
    long double series = 0;
    for (int i = 1; i < 400000; i++) {
        sum += (sum << 63 >> 2) + indirect(sum, text + i % 7);
        series += 1.0L / i;
    }
    *(uint64_t *)result = (sum >> 64 ^ sum) + (uint64_t)(series * 1e12L);
    return NULL;
}

static void storm(void)
{
    uint64_t results[3];
    pthread_t threads[2];
    count = 0;
    find_routines();
    handle(SIGALRM, disturb, SA_RESTART);
    set_timer(150, 1);
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, compute, &results[i]);
    compute(&results[2]);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    while (count < 20)
        ;
    set_timer(0, 0);
    printf("  %lx %lx %lx, %d stray\n", results[0], results[1], results[2], stray_addresses);
}

static void say(void *text)
{
    puts(text);
}

static void *block_for_ever(void *text)
{
    pthread_cleanup_push(say, text);
    pause();
    pthread_cleanup_pop(0);
    return NULL;
}

static void cancel_thread(void)
{
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, block_for_ever, "  cleaned up");
    usleep(2000);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    printf("  cancelled: %d\n", result == PTHREAD_CANCELED);
}

#define RUN(part) (puts(#part), part())

int main(void)
{
    RUN(resume_after_fault);
    RUN(overflow_stack);
    RUN(order_and_flags);
    RUN(wait_with_masks);
    RUN(interrupt_calls);
    RUN(storm);
    RUN(cancel_thread);
    fflush(stdout);
    /* A fault that is blocked is fatal. */
    set_mask(~0UL);
    return *(volatile int *)8;
}
