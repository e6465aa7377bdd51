// Calls that the probe of tests/probes/returns.c wraps. It counts each return in the tally that the
// call was given, adds the result there, and then adds one to the result.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <execinfo.h>
#include <sys/time.h>
#include <thread>
#include <ucontext.h>

#define WHOLE extern "C" __attribute__((noipa))

struct tally {
    volatile long returns, sum;
};

static jmp_buf way_out;
static ucontext_t outside, inside;

WHOLE long wrapped_recursion(tally *t, long depth)
{
    volatile long result = depth ? wrapped_recursion(t, depth - 1) : 0;
    return result;
}

WHOLE long wrapped_leaf(tally *)
{
    return 10;
}

WHOLE long wrapped_tail_call(tally *, tally *inner)
{
    return wrapped_leaf(inner);
}

WHOLE long answered_leaf(tally *)
{
    return 0;
}

WHOLE long wrapped_longjmp(tally *, long leaves)
{
    if (leaves)
        longjmp(way_out, 1);
    return 1;
}

WHOLE long plain(tally *, long)
{
    return 1;
}

WHOLE long wrapped_throw(tally *, long leaves)
{
    if (leaves)
        throw leaves;
    return 1;
}

WHOLE long wrapped_backtrace(tally *)
{
    void *frames[2];
    return backtrace(frames, 2) == 2 && frames[1] == __builtin_return_address(0);
}

WHOLE long wrapped_yield(tally *)
{
    swapcontext(&inside, &outside);
    return 5;
}

// After a longjmp this jumps to the return address of the call that was left, with the same rsp.
extern "C" void call_or_skip(tally *, long leaves, jmp_buf *);
asm(R"(.text
call_or_skip:
    push %rdi; push %rsi; push %rdx
    mov %rdx, %rdi; call _setjmp@PLT
    test %eax, %eax; jnz 1f
    mov 16(%rsp), %rdi; mov 8(%rsp), %rsi; call wrapped_longjmp
1:  add $24, %rsp; ret)");

// After a longjmp the same site calls a function that is not wrapped.
WHOLE void call_again(tally *t)
{
    long (*volatile function)(tally *, long) = wrapped_longjmp;
    if (setjmp(way_out))
        function = plain;
    volatile long result = function(t, 1);
}

static void print(const char *name, const tally &t)
{
    printf("%s: %ld returns, sum %ld\n", name, t.returns, t.sum);
}

static tally yielded;

int main()
{
    signal(SIGALRM, [](int) {});
    itimerval often = {{0, 200}, {0, 200}};
    setitimer(ITIMER_REAL, &often, nullptr);

    tally deep[2] = {}, outer = {}, inner = {}, answered = {}, skipped = {}, again = {},
          thrown = {}, traced = {};
    std::thread other([&] { wrapped_recursion(&deep[1], 9999); });
    wrapped_recursion(&deep[0], 9999);
    other.join();
    print("recursion", deep[0]);
    print("in a thread", deep[1]);
    printf("result %ld\n", wrapped_tail_call(&outer, &inner));
    print("tail call", inner);
    print("its caller", outer);
    answered_leaf(&answered);
    print("answered", answered);
    for (long i = 0; i < 100000; i++) {
        call_or_skip(&skipped, i % 4, &way_out);
        call_again(&again);
    }
    print("longjmp", skipped);
    print("same site", again);
    for (long i = 0; i < 20; i++) {
        try {
            wrapped_throw(&thrown, i % 2);
        } catch (long) {
        }
    }
    print("exception", thrown);
    wrapped_backtrace(&traced);
    print("backtrace", traced);

    static char stack[1 << 16];
    getcontext(&inside);
    inside.uc_stack = {stack, 0, sizeof stack};
    inside.uc_link = &outside;
    makecontext(
        &inside, [] { volatile long result = wrapped_yield(&yielded); }, 0);
    swapcontext(&outside, &inside);
    print("suspended", yielded);
    std::thread([] { swapcontext(&outside, &inside); }).join();
    print("resumed in a thread", yielded);
}
