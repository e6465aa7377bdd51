/* A call that was left without a return stays in the table. It does no harm there, since its return
 * address can be reached with the same rsp in only two other ways, and both forget it: by a jump,
 * and by another call from the same site. */
#include "engine/services/returns.h"

#include <string.h>

#include "base/invariant.h"
#include "engine/code/loans.h"
#include "engine/engine.h"
#include "engine/message.h"

enum {
    WRAPPED_CALLS_MAX = 1 << 22
};

struct wrapped_call {
    uint64_t return_address;
    callout_function *function;
    uint64_t data[RETURNS_DATA_BYTES_MAX / sizeof(uint64_t)];
    uint32_t next; /* the outer one at the same place, or the next free one; or 0 */
};

static struct wrapped_call *calls; /* number 0 is unused */
static uint32_t last_used, first_free;
static struct map innermost_by_sp, watched;

static uint32_t innermost_at(uint64_t sp)
{
    uint32_t number = map_find(&innermost_by_sp, sp, 0);
    return number == NO_INDEX ? 0 : number;
}

static bool take_innermost(uint64_t sp, struct wrapped_call *out)
{
    engine_lock();
    uint32_t number = innermost_at(sp);
    if (number) {
        *out = calls[number];
        engine_map_set(&innermost_by_sp, sp, 0, out->next);
        calls[number].next = first_free;
        first_free = number;
    }
    engine_unlock();
    return number;
}

void returns_forget(uint64_t sp)
{
    for (struct wrapped_call call; calls && take_innermost(sp, &call);)
        continue;
}

static uint32_t take_free(void)
{
    uint32_t number = first_free;
    if (number) {
        first_free = calls[number].next;
        return number;
    }
    if (!calls)
        calls = engine_allocate(WRAPPED_CALLS_MAX * sizeof *calls);
    if (++last_used == WRAPPED_CALLS_MAX)
        message_fatal("too many wrapped calls are under way");
    return last_used;
}

bool returns_are_watched_at(uint64_t address)
{
    return watched.count && map_find(&watched, address, 0) != NO_INDEX;
}

void returns_wrap(struct engine_thread *thread, callout_function *function, const void *data,
                  size_t bytes)
{
    INVARIANT(bytes <= RETURNS_DATA_BYTES_MAX);
    uint64_t sp = thread->registers[RSP], address;
    if (!program_read(&address, sp, sizeof address))
        return;
    engine_lock();
    if (!returns_are_watched_at(address)) {
        engine_map_set(&watched, address, 0, 0);
        cache_invalidate((struct range){address - 1, address + 1});
    }
    if (innermost_at(sp) && calls[innermost_at(sp)].return_address != address)
        returns_forget(sp);
    uint32_t number = take_free();
    calls[number] = (struct wrapped_call){address, function, .next = innermost_at(sp)};
    memcpy(calls[number].data, data, bytes);
    engine_map_set(&innermost_by_sp, sp, 0, number);
    engine_unlock();
}

static void on_return(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    uint64_t sp = thread->registers[RSP] - 8, address = thread->rip;
    for (struct wrapped_call call; take_innermost(sp, &call);)
        if (call.return_address == address)
            call.function(thread, call.data);
}

static void on_other_way(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    returns_forget(thread->registers[RSP] - 8);
}

void returns_emit(struct emitter *code, uint64_t address, bool has_returned)
{
    if (returns_are_watched_at(address))
        loans_call_to_change(code, has_returned ? on_return : on_other_way, NULL, 0);
}
