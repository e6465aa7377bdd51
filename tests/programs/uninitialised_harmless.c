/* Does with uninitialised values all that is no mistake, and then makes the one in `mistake`.
 * Usage: uninitialised_harmless PART */
#include <emmintrin.h>
#include <malloc.h>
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
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define HIDE(x) __asm__ volatile("" : "+r"(x))
#define SHOW(p) __asm__ volatile("" : : "r"(p) : "memory")

static volatile long decisions;

APART static void decide(long value)
{
    if (value == 12345)
        decisions++;
    else
        SHOW(0);
}

APART static void *unset(size_t bytes)
{
    void *block = malloc(bytes);
    HIDE(block);
    return block;
}

APART static long unset_word(void)
{
    long *block = unset(sizeof *block), word = *block;
    free(block);
    return word;
}

static void arithmetic(void)
{
    long word = unset_word(), zero = 0, ones = -1, low = (word << 8) | 3;
    HIDE(zero);
    HIDE(ones);
    HIDE(low);
    decide(word & zero);
    decide(word | ones);
    decide((low + 9) & 0xff);
    decide((low * 7) & 0xff);
    decide(__builtin_ctzl(low));
    decide(low == 4);
    decide(low != 0);
    decide(zero ? word : 5);
    long copy = word;
    __asm__ volatile("sub %0, %0" : "+r"(copy));
    decide(copy);
    __asm__ volatile("stc; sbb %0, %0" : "+r"(word));
    decide(word);
}

struct flags {
    unsigned first : 1, never : 7, second : 3, third : 13;
    char letter;
    long after_padding;
};

static void fields(void)
{
    struct flags *flags = unset(sizeof *flags), copy;
    flags->first = 1;
    flags->second = 5;
    flags->third = 99;
    flags->letter = 'a';
    flags->after_padding = 1;
    SHOW(flags);
    copy = *flags;
    SHOW(&copy);
    decide(copy.first + copy.second + copy.third + copy.letter + copy.after_padding);
    free(flags);
}

static void searches(void)
{
    for (size_t length = 0; length < 70; length++) {
        char *text = aligned_alloc(16, 96), local[96];
        memset(text, 'x', length);
        text[length] = 0;
        size_t at = 0;
        unsigned found;
        for (; !(found = _mm_movemask_epi8(
                     _mm_cmpeq_epi8(_mm_load_si128((void *)(text + at)), _mm_setzero_si128())));
             at += 16)
            ;
        decide(at + __builtin_ctz(found));
        SHOW(strcpy(local, text));
        decide(strlen(local) + strcmp(local, text) + !strchr(text, '?') + !strstr(text, "xy"));
        decide(snprintf(local, sizeof local, "%s %g", text + length / 2, 1.5 * length));
        free(text);
    }
}

/* As compilers do for an optional: the value is tested before the flag that says if there is one.
 */
static void reordered(void)
{
    struct {
        int value, other;
        bool has_value;
    } *optional = unset(sizeof *optional);
    optional->has_value = false;
    long result;
    __asm__ volatile("cmpl $5, (%1); jne 1f; cmpb $0, 8(%1); je 1f; mov $1, %0; jmp 2f\n"
                     "1: xor %0, %0; 2:"
                     : "=&r"(result)
                     : "r"(optional)
                     : "memory");
    decide(result);
    __asm__ volatile("cmpl $5, (%1); jl 1f; cmpl $0, 4(%1); jg 1f; movzbl 8(%1), %k0\n"
                     "test %0, %0; jne 2f; 1: mov $7, %0; 2:"
                     : "=&r"(result)
                     : "r"(optional)
                     : "memory");
    decide(result);
    free(optional);
}

static void mappings(void)
{
    long *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *shared = unset_word();
    if (!fork()) {
        *shared = 1;
        _exit(0);
    }
    int status;
    wait(&status);
    decide(*shared + status);

    long *own = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *own = unset_word();
    madvise(own, 4096, MADV_DONTNEED);
    decide(*own);
    *own = unset_word();
    mmap(own, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    decide(*own);
    own = mremap(own, 4096, 1 << 22, MREMAP_MAYMOVE);
    decide(own[1 << 18]);
}

static void large(void)
{
    char *zeros = calloc(1, 40 << 20), *block = unset(40 << 20);
    decide(zeros[33 << 20]);
    memset(block + 5, 1, 30 << 20);
    decide(block[5] + block[17 << 20] + block[(30 << 20) + 4]);
    memcpy(zeros, block + 5, 20 << 20);
    decide(zeros[19 << 20]);
    for (size_t bytes = 31 << 20; bytes < 32 << 20; bytes += 100000) {
        block = realloc(block, bytes);
        block[bytes - 1] = 1;
        decide(block[9] + block[11 << 20] + block[bytes - 1]);
    }
    free(block);
    free(zeros);
}

/* dowse has a function of its own fill in the result. */
static void statistics(void)
{
    struct mallinfo2 heap = mallinfo2();
    decide(heap.uordblks + heap.keepcost + mallinfo().arena);
}

static sigjmp_buf back;

static void on_signal(int number, siginfo_t *info, void *context)
{
    decide(number + info->si_code + ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]);
    if (number == SIGUSR2)
        siglongjmp(back, 1);
}

static void signals(void)
{
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    static stack_t stack = {.ss_size = 1 << 16};
    sigaction(SIGUSR2, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    for (int round = 0; round < 2; round++) {
        if (!sigsetjmp(back, 1))
            raise(SIGUSR2);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
        for (int i = 0; i < 20000; i++)
            fields(), arithmetic();
        setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
        stack.ss_sp = stack.ss_sp ?: malloc(stack.ss_size);
        sigaltstack(&stack, NULL);
    }
}

static ucontext_t outer, inner[2];

static void coroutine(int number)
{
    for (long count = 0;; count++) {
        searches();
        swapcontext(&inner[number], &outer);
        decide(count);
    }
}

static void coroutines(void)
{
    for (int i = 0; i < 2; i++) {
        getcontext(&inner[i]);
        inner[i].uc_stack = (stack_t){.ss_sp = malloc(40000), .ss_size = 40000};
        makecontext(&inner[i], (void (*)(void))coroutine, 1, i);
    }
    for (int i = 0; i < 6; i++)
        swapcontext(&outer, &inner[i % 2]);
}

static char *neighbours;
static pthread_barrier_t barrier;

/* The two threads set neighbouring bytes at once, in memory that neither has touched before. */
static void *set_alternate_bytes(void *first)
{
    for (int round = 0; round < 6; round++) {
        pthread_barrier_wait(&barrier);
        for (size_t i = (size_t)first; i < 6 << 20; i += 2)
            ((volatile char *)neighbours)[i] = 1;
        pthread_barrier_wait(&barrier);
        if (first)
            continue;
        long sum = 0;
        for (size_t i = 0; i < 6 << 20; i++)
            sum += neighbours[i];
        decide(sum);
        free(neighbours);
        neighbours = unset(6 << 20);
    }
    return NULL;
}

static void threads(void)
{
    pthread_t other;
    neighbours = unset(6 << 20);
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&other, NULL, set_alternate_bytes, (void *)1);
    set_alternate_bytes(NULL);
    pthread_join(other, NULL);
}

APART static void mistake(void)
{
    decide(unset_word());
    SHOW(0);
}

#define PART(name)                    \
    if (strcmp(words[1], #name) == 0) \
    name(), is_known = true

int main(int count, char **words)
{
    bool is_known = false;
    PART(arithmetic);
    PART(fields);
    PART(searches);
    PART(reordered);
    PART(mappings);
    PART(large);
    PART(statistics);
    PART(signals);
    PART(coroutines);
    PART(threads);
    mistake();
    return count != 2 || !is_known;
}
