#include "engine/engine.h"

#include <linux/futex.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "engine/linux/space.h"
#include "engine/message.h"
#include "ledger/writer/footprint.h"
#include "ledger/writer/private_memory.h"

enum {
    UNLOCKED,
    LOCKED,
    CONTENDED
};

enum {
    HUGE_PAGE_BYTES = 2 << 20
};

struct engine engine;

void engine_take_word(_Atomic uint32_t *word)
{
    uint32_t expected = UNLOCKED;
    if (!atomic_compare_exchange_strong(word, &expected, LOCKED))
        while (atomic_exchange(word, CONTENDED) != UNLOCKED)
            RAW_SYSCALL(futex, (long)word, FUTEX_WAIT_PRIVATE, CONTENDED);
}

void engine_release_word(_Atomic uint32_t *word)
{
    if (atomic_exchange(word, UNLOCKED) == CONTENDED)
        RAW_SYSCALL(futex, (long)word, FUTEX_WAKE_PRIVATE, 1);
}

void engine_lock(void)
{
    uint64_t self = (uintptr_t)thread_current();
    if (atomic_load_explicit(&engine.lock_owner, memory_order_relaxed) != self) {
        engine_take_word(&engine.lock_word);
        atomic_store_explicit(&engine.lock_owner, self, memory_order_relaxed);
    }
    engine.lock_depth++;
}

void engine_unlock(void)
{
    if (--engine.lock_depth)
        return;
    atomic_store_explicit(&engine.lock_owner, 0, memory_order_relaxed);
    engine_release_word(&engine.lock_word);
}

void engine_run_out(void)
{
    message_fatal(footprint_is_tight()
                      ? "'ulimit -v' or 'ulimit -d' leaves too little for dowse and the program"
                      : "out of memory or address space");
}

/* The lock keeps the program's threads from taking the room that its limits get for this. */
void *engine_allocate(size_t bytes)
{
    space_lock();
    void *memory = private_allocate(bytes);
    space_unlock();
    if (!memory)
        engine_run_out();
    return memory;
}

void *engine_allocate_huge(size_t bytes)
{
    uint64_t start = (uintptr_t)private_allocate_near(bytes, HUGE_PAGE_BYTES);
    if (!start)
        engine_run_out();
    RAW_SYSCALL(madvise, start, bytes, MADV_HUGEPAGE);
    RAW_SYSCALL(madvise, start, bytes, MADV_DONTDUMP);
    return (void *)start;
}

bool engine_fill(uint64_t address)
{
    if (!footprint_is_tight() || !private_contains(address))
        return false;
    if (!private_fill((void *)address, 1))
        engine_run_out();
    return true;
}

void engine_map_set(struct map *map, uint64_t key, uint32_t subkey, uint32_t value)
{
    struct map_entry *entry = map->count ? map_probe(map, key, subkey) : NULL;
    if (entry && entry->value_plus_one)
        entry->value_plus_one = value + 1;
    else if (!private_map_add(map, key, subkey, value))
        engine_run_out();
}
