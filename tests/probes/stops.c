/* Stops all threads whenever tests/programs/engine/stopped.c calls `stop_all`, and answers how many
 * were spinning and how many were waiting in epoll_wait. */
#include "engine/services/stops.h"

#include "base/syscall.h"
#include "probes.h"

enum {
    SPINNER_MARK = 0x5717,
    WAITER_WEIGHT = 100
};

static _Atomic unsigned stops_under_way;

/* A spinner has its mark in r15, and stores each value of r10 at rdi. */
static void inspect(struct engine_thread *thread, const void *data)
{
    uint64_t *answer = (uint64_t *)data;
    const volatile uint64_t *progress = (const uint64_t *)thread->registers[RDI];
    uint64_t before = *progress;
    EXPECT(stops_under_way++ == 0);
    RAW_SYSCALL(nanosleep, (long)&(struct timespec){.tv_nsec = 200000});
    for (struct engine_thread *other = threads; other; other = other->older) {
        uint64_t *r = other->registers;
        if (!stops_includes(other))
            continue;
        EXPECT(*(const uint64_t *)other->fs_base == other->fs_base);
        if (other->is_in_system_call && r[RAX] == SYS_epoll_wait) {
            *answer += WAITER_WEIGHT;
        } else if (r[R15] == SPINNER_MARK) {
            EXPECT(r[R10] - *(const uint64_t *)r[RDI] <= 1);
            r[R11] += thread->registers[RSI]; /* which ends the spinning */
            ++*answer;
        }
    }
    EXPECT(*progress == before);
    stops_under_way--;
}

static void stop_all(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    uint64_t answer = 0;
    stops_run(thread, inspect, &answer);
    thread_return(thread, answer);
}

static void hook(struct engine_module *module, const struct module_symbol *symbol)
{
    (void)module;
    test_hook(symbol, "stop_all", stop_all);
}

static void module_loaded(struct engine_module *module)
{
    module_each_symbol(module, hook);
}

const struct probe stops_probe = {.module_loaded = module_loaded, .ending = test_print_count};
