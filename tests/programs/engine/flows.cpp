// Leaves functions in every way. SPIN(n) is 2n instructions, so the costs are known.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "support.h"

#define FUNCTION extern "C" __attribute__((noipa))

static volatile int sink;

FUNCTION void leaf()
{
    SPIN(1000);
}

FUNCTION int fibonacci(int n)
{
    if (n < 2)
        return leaf(), n;
    int sum = fibonacci(n - 1);
    sink = sum;
    sum += fibonacci(n - 2);
    return sink = sum;
}

FUNCTION int is_odd(int n);

FUNCTION int is_even(int n)
{
    return n ? is_odd(n - 1) : 1;
}

FUNCTION int is_odd(int n)
{
    return n ? is_even(n - 1) : 0;
}

FUNCTION void tail_target()
{
    SPIN(50000);
}

FUNCTION void tail_caller()
{
    tail_target();
}

FUNCTION void tail_through(void (*function)())
{
    function();
}

FUNCTION int descend(int depth)
{
    return depth ? sink = descend(depth - 1) : 0;
}

static jmp_buf landing;

FUNCTION void jumper()
{
    SPIN(1000);
    longjmp(landing, 1);
}

FUNCTION void thrower()
{
    SPIN(1000);
    throw 1;
}

FUNCTION void catcher()
{
    if (!setjmp(landing))
        jumper();
    try {
        thrower();
    } catch (int) {
    }
    SPIN(2000000);
}

static ucontext_t scheduler, coroutines[2];

FUNCTION void step(int index)
{
    SPIN(10000);
    swapcontext(&coroutines[index], &scheduler);
    SPIN(10000);
}

FUNCTION void coroutine(int index)
{
    for (;;)
        step(index);
}

FUNCTION void between_turns()
{
    SPIN(100000);
}

FUNCTION void schedule()
{
    static char stacks[2][1 << 16];
    for (int i = 0; i < 2; i++) {
        getcontext(&coroutines[i]);
        coroutines[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
        makecontext(&coroutines[i], (void (*)())coroutine, 1, i);
    }
    for (int turn = 0; turn < 10; turn++) {
        swapcontext(&scheduler, &coroutines[turn % 2]);
        between_turns();
    }
}

static char *page;

FUNCTION void on_fault(int)
{
    mprotect(page, 4096, PROT_READ | PROT_WRITE);
}

// Each is five instructions, whether the fault comes before its counter or after.
asm(".macro faulting name, first, second\n"
    ".globl \\name; .type \\name, @function\n"
    "\\name: nop; \\first; \\second; nop; ret; .size \\name, . - \\name\n"
    ".endm\n"
    ".text\n"
    "faulting fault_early, \"movb $1, (%rdi)\", \"cmp %eax, %eax\"\n"
    "faulting fault_late, \"cmp %eax, %eax\", \"movb $1, (%rdi)\"\n");
extern "C" void fault_early(char *), fault_late(char *);

FUNCTION void fault_twice()
{
    page = (char *)mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, on_fault);
    fault_early(page);
    mprotect(page, 4096, PROT_NONE);
    fault_late(page);
}

FUNCTION void repeat(size_t count)
{
    static char left[100] = "same so far, x", right[100] = "same so far, y", copy[100];
    char *to = copy, *from = left;
    size_t n = count;
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(n) : : "memory");
    to = right, from = left, n = count;
    asm volatile("repe cmpsb" : "+D"(to), "+S"(from), "+c"(n) : : "memory");
    to = left, n = count;
    asm volatile("repne scasb" : "+D"(to), "+c"(n) : "a"(0) : "memory");
}

static inline __attribute__((always_inline)) void inlined()
{
    SPIN(7000);
    leaf();
}

FUNCTION void host()
{
    inlined();
    SPIN(300);
}

FUNCTION void *worker(void *rounds)
{
    pthread_setname_np(pthread_self(), "worker");
    for (long i = 0; i < (long)rounds; i++)
        tail_target();
    return nullptr;
}

FUNCTION void in_child()
{
    SPIN(40000);
}

FUNCTION void forker()
{
    if (fork() == 0) {
        in_child();
        _exit(7);
    }
    wait(nullptr);
}

FUNCTION void die()
{
    SPIN(500000);
    raise(SIGKILL);
}

static void run_threads(int count, bool in_turn)
{
    pthread_t threads[2];
    for (long i = 0; i < count; i++) {
        pthread_create(&threads[i % 2], nullptr, worker, (void *)(in_turn ? 1 : 100 * (i + 1)));
        if (in_turn)
            pthread_join(threads[i % 2], nullptr);
    }
    for (int i = 0; !in_turn && i < count; i++)
        pthread_join(threads[i], nullptr);
}

static void run_plain()
{
    printf("%d %d\n", fibonacci(10), is_even(100001));
    tail_caller();
    tail_through(tail_target);
    catcher();
    schedule();
    for (size_t count : (const size_t[]){0, 5, 14, 50})
        repeat(count);
    host();
}

int main(int, char **argv)
{
    const char *part = argv[1] ? argv[1] : "";
    if (!strcmp(part, "faults"))
        fault_twice();
    else if (!strcmp(part, "threads"))
        run_threads(2, false);
    else if (!strcmp(part, "many-threads"))
        run_threads(600, true);
    else if (!strcmp(part, "fork"))
        forker();
    else if (!strcmp(part, "kill"))
        die();
    else if (!strcmp(part, "deep"))
        descend(4000000);
    else
        run_plain();
    return sink = 0;
}
