#include "engine/cache/hooks.h"

#include "engine/cache/cache.h"
#include "engine/code/loans.h"
#include "engine/engine.h"
#include "engine/load/modules.h"
#include "engine/message.h"

enum {
    HOOKS_MAX = 1 << 22
};

struct hook {
    uint64_t address, replacement;
    callout_function *function;
    const void *data;
};

static struct hook *hooks;
static uint32_t hook_count;
static struct map by_address;

static struct hook *find(uint64_t address)
{
    uint32_t index = map_find(&by_address, address, 0);
    return index == NO_INDEX ? NULL : &hooks[index];
}

/* The caller is about to change it, so the code there must be translated anew. */
static struct hook *open_hook(uint64_t address)
{
    cache_invalidate((struct range){address, address + 1});
    if (find(address))
        return find(address);
    if (!hooks)
        hooks = engine_allocate(HOOKS_MAX * sizeof *hooks);
    if (hook_count == HOOKS_MAX)
        message_fatal("too many hooks");
    engine_map_set(&by_address, address, 0, hook_count);
    hooks[hook_count].address = address;
    return &hooks[hook_count++];
}

static void set_hook(struct hook wanted)
{
    engine_lock();
    *open_hook(wanted.address) = wanted;
    engine_unlock();
}

void hooks_add(uint64_t address, callout_function *function, const void *data)
{
    set_hook((struct hook){.address = address, .function = function, .data = data});
}

void hooks_replace(uint64_t address, uint64_t replacement)
{
    modules_add_engine();
    set_hook((struct hook){.address = address, .replacement = replacement});
}

static void on_hook(struct engine_thread *thread, const void *data)
{
    const struct hook *hook = data;
    hook->function(thread, hook->data);
}

bool hooks_exist_at(uint64_t address)
{
    return find(address);
}

uint64_t hooks_emit(struct emitter *code, uint64_t address)
{
    const struct hook *hook = find(address);
    if (!hook)
        return 0;
    if (hook->function) {
        /* That is quicker here, where it is known which registers are out, than in the callout. */
        loans_recall(code, UINT16_MAX);
        loans_call_to_change(code, on_hook, hook, sizeof *hook);
    }
    return hook->replacement;
}

void hooks_remove(struct range range)
{
    for (struct hook *hook = hooks; hook_count && hook < hooks + hook_count; hook++)
        if (range_contains(range, hook->address))
            *hook = (struct hook){.address = hook->address};
}
