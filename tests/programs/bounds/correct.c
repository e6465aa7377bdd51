/* Code that looks as if it left its variables, and does not; or does so as libraries mean to. */
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define SHOW(value) __asm__ volatile("" : : "r"(value) : "memory")

APART static long hidden(long number)
{
    __asm__ volatile("" : "+r"(number));
    return number;
}

APART static void fill(char *to, long count)
{
    for (long i = 0; i < count; i++)
        to[i] = 'a' + i % 23;
}

APART static void fill_down(char *end, long count)
{
    for (long i = 1; i <= count; i++)
        end[-i] = 'a' + i % 23;
}

APART static int last_of(const int *end)
{
    return end[-1];
}

int first[16], second[16], third[16];

APART static void ends_and_folded_constants(long n)
{
    int a[16], b[16], c[16];
    for (long i = 16; i < 16 + n; i++)
        a[i - 16] = b[i - 16] = c[i - 16] = first[i - 16] = second[i - 16] = third[i - 16] = i;
    for (long i = -n; i < 0; i++)
        a[i + 16] += b[i + 16] + c[i + 16] + first[i + 16] + second[i + 16] + (third + 16)[i];
    for (int *p = b + 16, *q = second + 16; p > b;)
        *--p += *--q;
    SHOW(last_of(a + 16) + last_of(b + 16) + last_of(c + 16) + last_of(second + 16));
    int *end = c + 16;
    switch (end[-n]) {
    case 1:
        puts("one");
    }
    char x[32], y[32];
    fill_down(x + 32, 2 * n);
    fill_down(y + 32, 2 * n);
    SHOW("0123456789"[hidden('7') - '0']);
}

APART static void one_pointer_for_several(long n)
{
    char small[8], large[40], other[24];
    char *rows[] = {small, large, other};
    const long sizes[] = {sizeof small, sizeof large, sizeof other};
    for (long i = 0; i < n; i++) {
        char *p = i % 2 ? large : small;
        for (long j = 0; j < (i % 2 ? 40 : 8); j++)
            p[j] = j;
        for (long j = 0; j < sizes[i % 3]; j++)
            rows[i % 3][j] = j;
        switch (i % 8) {
        case 0:
            p = large;
        case 1:
            p[hidden(i % 2 ? 39 : 30)] = 0;
            break;
        case 2:
            p = other;
            fill(p, 24);
        case 4:
            p[hidden(i % 8 == 2 ? 23 : 7)] = 1;
            break;
        case 5:
        case 6:
            SHOW(p);
        }
    }
    char *p = small, **indirect = &p;
    *indirect = large;
    p[hidden(39)] = 0;
    SHOW(rows);
}

struct big {
    char text[60];
};

APART static struct big make_big(void)
{
    struct big big;
    fill(big.text, 60);
    return big;
}

APART static void take_big(struct big big)
{
    fill(big.text, hidden(60));
}

APART static void shared_slots(long n)
{
    char late[50];
    if (n) {
        char *literal = (char[64]){0};
        fill(literal, hidden(64));
        memset(literal, 1, hidden(64));
    }
    take_big(make_big());
    {
        char inner[100];
        memset(inner, 1, hidden(100));
        SHOW(inner);
    }
    {
        char inner[33];
        memset(inner, 1, hidden(33));
        SHOW(inner);
    }
    fill(late, 50);
}

APART static void blocks(long n)
{
    for (long i = 1; i < n; i++) {
        char plain[i], rounded[(i + 15) & ~15];
        long double wide[i];
        _Alignas(64) char aligned[i];
        fill(plain, i);
        fill(rounded, (i + 15) & ~15);
        memset(wide, 0, sizeof wide);
        memset(aligned, 0, i);
        SHOW(wide[i - 1] == aligned[i - 1]);
    }
    take_big(make_big());
}

APART static void allocas(long n)
{
    char *earlier = NULL;
    for (long i = 1; i < n; i++) {
        char *block = alloca(i), *rounded = alloca((i + 15) & ~15), *fixed = alloca(40);
        fill(block, i);
        fill(rounded, (i + 15) & ~15);
        fill(fixed, 40);
        if (earlier)
            earlier[i - 2] = block[i - 1];
        earlier = block;
    }
    fill(alloca(hidden(9000)), 9000);
}

APART static void reverse(char *start, char *end)
{
    for (long i = 0; i < (end - start) / 2; i++) {
        char kept = end[-1 - i];
        end[-1 - i] = start[i];
        start[i] = kept;
    }
}

APART static void texts(void)
{
    char unended[4] = {'a', 'b', 'c', 'd'}, out[16];
    uint64_t number = 7;
    char after[16];
    fill(after, 16);
    reverse((char *)&number, (char *)(&number + 1));
    snprintf(out, hidden(100), "%.4s%.*s%g%s", unended, 4, unended, 1.5, "x");
    snprintf(out + 16, hidden(0), "%s", "nothing");
    SHOW(strncmp(unended, "abX", hidden(100)) + strnlen(unended, hidden(4)));
    SHOW(memchr(unended, 'c', hidden(100)));
    SHOW(sscanf("12 word", "%*d %s %s", out, unended));
    strncpy(out, unended, hidden(4));
    memcpy(out + 16, unended, hidden(0));
}

APART static long add_all(int count, ...)
{
    char name[10];
    fill(name, 10);
    va_list values;
    va_start(values, count);
    long sum = 0;
    while (count--)
        sum += va_arg(values, long);
    va_end(values);
    return sum;
}

static __thread char *stack_base;

/* A conservative collector and a copying coroutine read across variables and frames. */
APART static void scan_stack(void)
{
    static __thread char copy[1 << 16];
    jmp_buf registers;
    long marker = 0;
    setjmp(registers);
    for (volatile long *p = (long *)registers; (char *)p < stack_base; p++)
        (void)*p;
    for (volatile long *p = &marker; (char *)p < stack_base; p++)
        (void)*p;
    char *volatile from = (char *)&marker;
    memcpy(copy, from, stack_base - from);
    SHOW(copy);
}

APART static void scan_from_below_arrays(void)
{
    long words[40] = {0};
    SHOW(words);
    scan_stack();
    SHOW(words);
}

static __thread jmp_buf escape;

APART static void leave_by_longjmp(void)
{
    char small[16];
    fill(small, 16);
    longjmp(escape, 1);
}

APART static void reuse_the_place(void)
{
    struct {
        char text[300];
        int last;
    } large;
    fill(large.text, 300);
    memset(large.text + hidden(200), 0, hidden(100));
    SHOW(&large);
}

static __thread ucontext_t outer, inner;
static __thread char *below;

static void coroutine(void)
{
    char own[20];
    fill(own, 20);
    below[hidden(3)] = below[0];
    SHOW(strlen(below));
    swapcontext(&inner, &outer);
}

APART static void switch_from_below(void)
{
    char text[600] = "alive";
    below = text;
    swapcontext(&outer, &inner);
}

/* Live frames then lie below the stack pointer. */
APART static void stack_in_a_frame(void)
{
    char stack[1 << 15];
    getcontext(&inner);
    inner.uc_stack = (stack_t){stack, .ss_size = sizeof stack};
    makecontext(&inner, coroutine, 0);
    switch_from_below();
}

APART static void recurse(char *callers, long size, long depth)
{
    char own[depth % 7 + 1], fixed[12];
    if (depth)
        recurse(depth % 2 ? own : fixed, depth % 2 ? sizeof own : sizeof fixed, depth - 1);
    for (long i = 0; i < size; i++)
        callers[i] = i;
}

#define IN_SET __attribute__((used, section("bounds_set"))) static const int
IN_SET one[2] = {1, 2};
IN_SET two[2] = {3, 4};
extern const int __start_bounds_set[], __stop_bounds_set[];

static void *run_all(void *unused)
{
    stack_base = __builtin_frame_address(0);
    for (int round = 0; round < 3; round++) {
        ends_and_folded_constants(hidden(16));
        one_pointer_for_several(hidden(24));
        shared_slots(hidden(1));
        blocks(hidden(40));
        allocas(hidden(20));
        texts();
        SHOW(add_all(9, 1L, 2L, 3L, 4L, 5L, 6L, 7L, 8L, 9L));
        scan_from_below_arrays();
        if (!setjmp(escape))
            leave_by_longjmp();
        reuse_the_place();
        stack_in_a_frame();
        recurse(NULL, 0, hidden(400));
        for (const volatile int *item = __start_bounds_set; item < __stop_bounds_set; item++)
            SHOW(*item);
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_all, NULL);
    run_all(NULL);
    pthread_join(thread, NULL);
    puts("done");
}
