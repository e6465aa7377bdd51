/* Usage: coroutines SWITCH STACK ENDING. Two coroutines and the main function each lose a block and
 * keep one in a frame.
 *
 * SWITCH is how a coroutine is left: by swapcontext, by setjmp, or by a bare stack pointer.
 * STACK is where its stack comes from. ENDING is `outside`, `inside` a third coroutine, `finished`
 * once the two have returned, or `reused` once their stacks hold other things. */
#undef _FORTIFY_SOURCE /* It forbids a longjmp to another stack. */
#include <setjmp.h>
#include <ucontext.h>

#include "evidence.h"

enum {
    STACK_BYTES = 64 << 10,
    COUNT = 3
};

static struct place {
    ucontext_t context;
    jmp_buf jump;
    void *sp;
    bool has_begun;
} home, places[COUNT];

static char *stacks[COUNT], global_stacks[COUNT][STACK_BYTES];
static const char *how, *ending;
static int current;

void switch_stacks(void **save, void *sp);
__asm__(".text\nswitch_stacks:\n"
        "push %rbp\n push %rbx\n push %r12\n push %r13\n push %r14\n push %r15\n"
        "mov %rsp, (%rdi)\n mov %rsi, %rsp\n"
        "pop %r15\n pop %r14\n pop %r13\n pop %r12\n pop %rbx\n pop %rbp\n ret\n");

APART static void go(struct place *from, struct place *to)
{
    from->has_begun = true;
    if (is(how, "swapcontext"))
        swapcontext(&from->context, &to->context);
    else if (is(how, "bare"))
        switch_stacks(&from->sp, to->sp);
    else if (_setjmp(from->jump) != 0)
        return;
    else if (to->has_begun)
        _longjmp(to->jump, 1);
    else
        setcontext(&to->context);
}

static void work(void)
{
    void *volatile kept;
    struct place *own = &places[current];
    if (current == COUNT - 1)
        finish();
    keep(&kept);
    lose();
    go(own, &home);
    free(kept);
}

static void prepare(struct place *place, char *stack)
{
    if (is(how, "bare")) {
        void **top = (void **)(stack + STACK_BYTES);
        memset(top - 8, 0, 8 * sizeof *top);
        top[-1] = (void *)abort;
        top[-2] = (void *)work;
        place->sp = top - 8;
        return;
    }
    getcontext(&place->context);
    place->context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    place->context.uc_link = &home.context;
    makecontext(&place->context, work, 0);
}

static char *find_stack(const char *source, int number, char *local)
{
    if (is(source, "malloc"))
        return malloc(STACK_BYTES);
    if (is(source, "global"))
        return global_stacks[number];
    if (is(source, "local"))
        return local;
    if (is(source, "mmap"))
        return map(STACK_BYTES, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    char *start = map(STACK_BYTES + 2 * 4096, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    mprotect(start, 4096, PROT_NONE);
    mprotect(start + 4096 + STACK_BYTES, 4096, PROT_NONE);
    return start + 4096;
}

/* Its frame lies below the local stacks. */
APART static void schedule(void)
{
    void *volatile kept;
    keep(&kept);
    for (current = 0; current < COUNT - 1; current++)
        go(&home, &places[current]);
    for (int i = 0; i < COUNT - 1 && (is(ending, "finished") || is(ending, "reused")); i++)
        go(&home, &places[i]);
    for (int i = 0; i < COUNT - 1 && is(ending, "reused"); i++)
        for (int word = 0; word < 50; word++)
            keep((void **)stacks[i] + word);
    lose();
    if (is(ending, "inside"))
        go(&home, &places[current]);
    finish();
}

int main(int count, char **words)
{
    _Alignas(16) char local[COUNT][STACK_BYTES];
    require(count == 4, "usage");
    how = words[1];
    ending = words[3];
    for (int i = 0; i < COUNT; i++) {
        stacks[i] = find_stack(words[2], i, local[i]);
        prepare(&places[i], stacks[i]);
    }
    schedule();
}
