#include "engine/services/steering.h"

#include "base/syscall.h"
#include "engine/cache/dispatch.h"
#include "engine/engine.h"
#include "engine/linux/mappings.h"
#include "engine/x86/switch.h"
#include "ledger/writer/private_memory.h"

static struct map traps; /* under the engine's lock */

void steering_set_trap(uint64_t address, bool is_set)
{
    if (address >= USER_ADDRESSES_END)
        return;
    engine_lock();
    engine_map_set(&traps, address, 0, is_set);
    cache_invalidate(range_at(address, 1));
    engine_unlock();
}

bool steering_has_trap(uint64_t address)
{
    engine_lock();
    bool is_set = map_find(&traps, address, 0) == true;
    engine_unlock();
    return is_set;
}

void steering_clear_traps(void)
{
    engine_lock();
    for (size_t i = 0; i < traps.capacity; i++)
        if (traps.entries[i].value_plus_one)
            cache_invalidate(range_at(traps.entries[i].key, 1));
    private_map_clear(&traps);
    engine_unlock();
}

static void begin_again(struct engine_thread *thread)
{
    thread->departure = DEPARTURE_CALLOUT;
    thread->leaves_block = false;
    cache_leave(thread);
    dispatch_resume(thread, ARRIVAL_PLAIN);
}

void steering_abandon(void)
{
    switch_start(begin_again);
}

void steering_call(const struct engine_thread *thread)
{
    const siginfo_t info = {.si_signo = CALL_SIGNAL, .si_code = CALL_CODE};
    RAW_SYSCALL(rt_tgsigqueueinfo, RAW_SYSCALL(getpid, 0), thread->tid, CALL_SIGNAL, (long)&info);
}

bool steering_cut(struct block_plan *plan, bool is_alone)
{
    for (unsigned i = 1; i < plan->count; i++)
        if (is_alone || steering_has_trap(plan->instructions[i].address))
            block_plan_cut(plan, i);
    return !is_alone && steering_has_trap(plan->address);
}
