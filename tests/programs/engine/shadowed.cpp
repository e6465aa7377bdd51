// Compares the shadow stack of tests/probes/frames.c with what the unwinder finds.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <execinfo.h>
#include <initializer_list>
#include <pthread.h>
#include <ucontext.h>

#define WHOLE extern "C" __attribute__((noipa))

enum {
    DEPTH = 20,
    BEYOND_THE_LIMIT = 3300000
};

struct noted {
    void *return_address;
    long argument;
};

WHOLE long read_shadow(noted *, long)
{
    return 0;
}

// It is called from the bottom of `descend`, so the frames further out have the arguments 0,
// 1, 2...
WHOLE void compare(const char *name)
{
    noted shadow[DEPTH];
    void *real[DEPTH + 1];
    long count = read_shadow(shadow, DEPTH), same = 0;
    backtrace(real, DEPTH + 1);
    for (long i = 0; i < count; i++)
        same += shadow[i].return_address == real[i + 1] && (i < 2 || shadow[i].argument == i - 2);
    printf("%s: %ld\n", name, same);
}

WHOLE void descend(long depth, void (*action)())
{
    if (depth)
        descend(depth - 1, action);
    else
        action();
}

static jmp_buf way_out;
static sigjmp_buf way_out_of_handler;
static ucontext_t outside, inside;

static void jump()
{
    if (!setjmp(way_out))
        descend(5, [] { longjmp(way_out, 1); });
    compare("longjmp");
}

static void unwind()
{
    try {
        descend(5, [] { throw 1; });
    } catch (int) {
        compare("exception");
    }
}

static void handle()
{
    signal(SIGUSR1, [](int) {});
    raise(SIGUSR1);
    signal(SIGUSR1, [](int) { siglongjmp(way_out_of_handler, 1); });
    if (!sigsetjmp(way_out_of_handler, true))
        raise(SIGUSR1);
    compare("signals");
}

static void yield()
{
    swapcontext(&inside, &outside);
    compare("resumed");
}

static void resume()
{
    static char stack[1 << 16];
    getcontext(&inside);
    inside.uc_stack = {stack, 0, sizeof stack};
    inside.uc_link = &outside;
    makecontext(
        &inside, [] { descend(DEPTH, yield); }, 0);
    swapcontext(&outside, &inside);
    compare("suspended");
    swapcontext(&outside, &inside);
    compare("finished");
}

static void *overflow(void *)
{
    descend(BEYOND_THE_LIMIT, [] { compare("deep"); });
    descend(DEPTH, [] { compare("afterwards"); });
    return nullptr;
}

int main(int argc, char **)
{
    for (auto action : {jump, unwind, handle, resume})
        descend(DEPTH, action);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 20);
    pthread_t thread;
    if (argc > 1 && !pthread_create(&thread, &attributes, overflow, nullptr))
        pthread_join(thread, nullptr);
}
