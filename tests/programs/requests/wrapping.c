/* Wrappers and replacements, of the program's functions and of libraries'. With -DPLUGIN, a library
 * that brings wrappers of its own. */
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <valgrind/valgrind.h>

#ifdef PLUGIN

int plugin_value(void)
{
    return 1;
}

int I_REPLACE_SONAME_FNNAME_ZU(libcZdsoZa, getppid)(void)
{
    return -5;
}

int I_REPLACE_SONAME_FNNAME_ZU(NONE, late)(void)
{
    return 77;
}

#else

#define APART __attribute__((noinline))
#define PLAIN(name)                     \
    APART long name(long n)             \
    {                                   \
        __asm__ volatile("" : "+r"(n)); \
        return n;                       \
    }

PLAIN(price)
PLAIN(replaced)
PLAIN(late)
PLAIN(step_one)
PLAIN(step_two)

static long calls;

long I_WRAP_SONAME_FNNAME_ZU(NONE, price)(long n)
{
    OrigFn original;
    long result;
    VALGRIND_GET_ORIG_FN(original);
    CALL_FN_W_W(result, original, n);
    return result + 1;
}

long I_REPLACE_SONAME_FNNAME_ZU(NONE, replaced)(long n)
{
    return -n;
}

long I_WRAP_SONAME_FNNAME_ZZ(NONE, stepZuZa)(long n)
{
    OrigFn original;
    long result;
    VALGRIND_GET_ORIG_FN(original);
    CALL_FN_W_W(result, original, 2 * n);
    return result;
}

long factorial(long n);
static long (*volatile recurse)(long) = factorial;

APART long factorial(long n)
{
    return n ? n * recurse(n - 1) : 1;
}

long I_WRAP_SONAME_FNNAME_ZU(NONE, factorial)(long n)
{
    OrigFn original;
    long result;
    VALGRIND_GET_ORIG_FN(original);
    calls++;
    CALL_FN_W_W(result, original, n);
    return result;
}

APART long nine(long a, long b, long c, long d, long e, long f, long g, long h, long i)
{
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i;
}

long I_WRAP_SONAME_FNNAME_ZU(NONE, nine)(long a, long b, long c, long d, long e, long f, long g,
                                         long h, long i)
{
    OrigFn original;
    long result;
    VALGRIND_GET_ORIG_FN(original);
    CALL_FN_W_9W(result, original, i, h, g, f, e, d, c, b, a);
    return result;
}

/* Its very first instruction is a mistake, for which `check` translates it anew. */
APART long first_word(const long *words)
{
    return *words;
}

long I_WRAP_SONAME_FNNAME_ZU(NONE, first_word)(const long *words)
{
    OrigFn original;
    long result;
    VALGRIND_GET_ORIG_FN(original);
    calls++;
    CALL_FN_W_W(result, original, words);
    return result;
}

char *I_WRAP_SONAME_FNNAME_ZU(libcZdsoZa, ttyname)(int fd)
{
    OrigFn original;
    char *result;
    VALGRIND_GET_ORIG_FN(original);
    CALL_FN_W_W(result, original, fd);
    return result ? result : "no terminal";
}

/* libm chooses this one at run time. */
double I_REPLACE_SONAME_FNNAME_ZU(libmZdsoZa, sin)(double x)
{
    return x + 100;
}

int I_WRAP_SONAME_FNNAME_ZU(libpluginZdso, plugin_value)(void)
{
    OrigFn original;
    long result;
    VALGRIND_GET_ORIG_FN(original);
    CALL_FN_W_v(result, original);
    return (int)result + 10;
}

static long (*volatile const functions[])(long) = {price, replaced, step_one, step_two, late};

static void *sum_prices(void *unused)
{
    long sum = 0;
    for (long i = 0; i < 1000; i++)
        sum += functions[0](0) + functions[2](1);
    return (void *)sum;
}

static void load(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    int (*value)(void) = (int (*)(void))dlsym(plugin, "plugin_value");
    printf("plugin %d %ld %d\n", value(), functions[4](5), getppid() == -5);
    dlclose(plugin);
    printf("unloaded %ld %d\n", functions[4](5), getppid() == -5);
}

int main(int argc, char **argv)
{
    for (int i = 0; i < 4; i++)
        printf("%ld ", functions[i](10));
    long product = recurse(20);
    printf("\nfactorial %ld in %ld calls\n", product, calls);
    typeof(nine) *volatile many = nine;
    printf("nine %ld\n", many(1, 2, 3, 4, 5, 6, 7, 8, 9));
    printf("libc %s\n", ttyname(-1) ?: "NULL");
    volatile double angle = 0;
    printf("ifunc %d\n", (int)sin(angle));

    long *volatile freed = malloc(8);
    typeof(first_word) *volatile reads = first_word;
    free(freed);
    calls = 0;
    reads(freed);
    printf("mistake in %ld calls\n", calls);

    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, sum_prices, NULL);
    for (int i = 0; i < 2; i++) {
        void *sum;
        pthread_join(threads[i], &sum);
        printf("thread %ld\n", (long)sum);
    }
    load(argv[1]);
    load(argv[1]);
}

#endif
