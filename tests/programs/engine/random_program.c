/* Runs the code from random_programs.py in two threads, under a timer, and prints its results.
 *
 * The arguments are the rounds, and where the code runs: "module", "writable" or "mapped". With
 * "stepped" it runs in the module, and the processor's trap flag counts its instructions. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <x86intrin.h>

enum {
    AREAS = 4,
    AREA_BYTES = 160,
    TRAP_FLAG = 0x100
};

extern char generated[], generated_end[];
__thread uint64_t state[18];
__thread char *pointers[AREAS + 1];
static char *code = generated;
static int rounds, is_stepped;
static _Atomic long steps;

static void on_step(int number, siginfo_t *info, void *context)
{
    char *pc = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    if (number == SIGTRAP && pc >= generated && pc < generated_end)
        steps++;
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    int mended = 0;
    for (int i = REG_R8; i < REG_RSP; i++) {
        if (registers[i] == (greg_t)pointers[AREAS]) {
            registers[i] = (greg_t)pointers[0];
            mended++;
        }
    }
    if (!mended)
        abort();
}

static uint64_t mix(uint64_t sum, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sum = (sum ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    return sum;
}

static void *run(void *result)
{
    static __thread char fixed[AREA_BYTES];
    char on_stack[AREA_BYTES] = {0};
    char *areas[AREAS] = {calloc(AREA_BYTES, 1), calloc(AREA_BYTES, 1), fixed, on_stack};
    for (int i = 0; i < AREAS; i++)
        pointers[i] = areas[i] + 64 + i % 2;
    pointers[AREAS] = (char *)mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 64;
    uint64_t sum = *(uint64_t *)result;
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < 15; i++)
            state[i] = sum = mix(sum, &round, sizeof round);
        __writeeflags(__readeflags() | (is_stepped ? TRAP_FLAG : 0));
        ((void (*)(void))code)();
        __writeeflags(__readeflags() & ~TRAP_FLAG);
        sum = mix(sum, state, sizeof state);
        for (int i = 0; i < AREAS; i++)
            sum = mix(sum, areas[i], AREA_BYTES);
    }
    free(areas[0]);
    free(areas[1]);
    *(uint64_t *)result = sum;
    return NULL;
}

int main(int argc, char **argv)
{
    rounds = atoi(argv[1]);
    is_stepped = !strcmp(argv[2], "stepped");
    if (!is_stepped && strcmp(argv[2], "module")) {
        size_t bytes = generated_end - generated;
        code = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code, generated, bytes);
        mprotect(code, bytes, PROT_READ | PROT_EXEC | (strcmp(argv[2], "mapped") ? PROT_WRITE : 0));
    }
    struct sigaction action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGTRAP, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    action.sa_sigaction = on_fault;
    sigaction(SIGSEGV, &action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);

    uint64_t sums[] = {1, 2};
    pthread_t thread;
    pthread_create(&thread, NULL, run, &sums[0]);
    run(&sums[1]);
    pthread_join(thread, NULL);
    printf("%lx %lx %ld\n", sums[0], sums[1], steps);
}
