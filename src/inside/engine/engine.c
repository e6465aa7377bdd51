#include "engine/engine.h"

#include <linux/futex.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "engine/message.h"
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

void engine_lock(void)
{
    uint64_t self = (uintptr_t)thread_current();
    if (atomic_load_explicit(&engine.lock_owner, memory_order_relaxed) != self) {
        uint32_t expected = UNLOCKED;
        if (!atomic_compare_exchange_strong(&engine.lock_word, &expected, LOCKED))
            while (atomic_exchange(&engine.lock_word, CONTENDED) != UNLOCKED)
                RAW_SYSCALL(futex, (long)&engine.lock_word, FUTEX_WAIT_PRIVATE, CONTENDED);
        atomic_store_explicit(&engine.lock_owner, self, memory_order_relaxed);
    }
    engine.lock_depth++;
}

void engine_unlock(void)
{
    if (--engine.lock_depth)
        return;
    atomic_store_explicit(&engine.lock_owner, 0, memory_order_relaxed);
    if (atomic_exchange(&engine.lock_word, UNLOCKED) == CONTENDED)
        RAW_SYSCALL(futex, (long)&engine.lock_word, FUTEX_WAKE_PRIVATE, 1);
}

void *engine_allocate(size_t bytes)
{
    void *memory = private_allocate(bytes);
    if (!memory)
        message_fatal("out of memory or address space");
    return memory;
}

void *engine_allocate_huge(size_t bytes)
{
    uint64_t start = align_up((uintptr_t)engine_allocate(bytes + HUGE_PAGE_BYTES), HUGE_PAGE_BYTES);
    RAW_SYSCALL(madvise, start, bytes, MADV_HUGEPAGE);
    RAW_SYSCALL(madvise, start, bytes, MADV_DONTDUMP);
    return (void *)start;
}

void engine_map_set(struct map *map, uint64_t key, uint32_t subkey, uint32_t value)
{
    struct map_entry *entry = map->count ? map_probe(map, key, subkey) : NULL;
    if (entry && entry->value_plus_one)
        entry->value_plus_one = value + 1;
    else if (!private_map_add(map, key, subkey, value))
        message_fatal("out of memory or address space");
}
