/* Wraps the functions of tests/programs/engine/wrapped.cpp. The first argument of each points at a
 * count of its returns, and the sum of its results. */
#include "engine/services/returns.h"

#include "probes.h"

struct entry_record {
    uint64_t *tally, sp, return_address;
};

static void on_return(struct engine_thread *thread, const void *data)
{
    const struct entry_record *entry = data;
    EXPECT(thread->rip == entry->return_address && thread->registers[RSP] == entry->sp + 8);
    entry->tally[0]++;
    entry->tally[1] += thread->registers[RAX]++;
}

static void wrap(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    const uint64_t *r = thread->registers;
    struct entry_record entry = {(uint64_t *)r[RDI], r[RSP], *(const uint64_t *)r[RSP]};
    returns_wrap(thread, on_return, &entry, sizeof entry);
}

static void wrap_and_answer(struct engine_thread *thread, const void *unused)
{
    wrap(thread, unused);
    thread_return(thread, 70);
}

static void hook(struct engine_module *module, const struct module_symbol *symbol)
{
    (void)module;
    test_hook(symbol, "wrapped_", wrap);
    test_hook(symbol, "answered_", wrap_and_answer);
}

static void module_loaded(struct engine_module *module)
{
    module_each_symbol(module, hook);
}

const struct probe returns_probe = {.module_loaded = module_loaded, .ending = test_print_count};
