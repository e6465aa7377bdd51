/* Enters a block in the table and the counters, and takes it out again. The caller has entered
 * with thread_enter. A block is entered after the allocator gives it and taken out before the
 * allocator has it back, so no other thread can hold its address meanwhile. */
#pragma once

#include <errno.h>

#include "ledger/writer/count.h"
#include "process/pools.h"
#include "tracker/sampler.h"
#include "tracker/threads.h"

enum {
    GLIBC_CHUNK_FLAGS = 7,
    GLIBC_CHUNK_IS_MAPPED = 2,
    SLOW_PATH_STACK_BYTES = 1024,
};

/** The size and flags of the chunk that holds a block of glibc's. */
static inline uint64_t glibc_chunk_word(const void *block)
{
    return ((const uint64_t *)block)[-1];
}

__attribute__((always_inline)) static inline void
record_count(uint32_t thread, enum ledger_change_kind kind, const struct live_block *block)
{
    /* Given *block itself, clang would keep the block in the frame, where it could hide a leak. */
    if (unlikely(tracker.sample_bytes))
        sampler_count(
            thread, kind,
            (struct live_block){block->address, block->size_bytes, block->site, block->stamp});
    else
        ledger_count(&process.ledger, thread, block->site, kind, block->size_bytes);
}

__attribute__((always_inline)) static inline void record_count_free(struct process_thread *thread,
                                                                    const struct live_block *block)
{
    record_count(thread->index,
                 block->address == thread->newest_block ? LEDGER_FREED_SOON : LEDGER_FREED, block);
}

/** The site of an allocation, or 0 if it is not to be recorded. */
__attribute__((always_inline)) static inline uint32_t record_site(struct process_thread *thread,
                                                                  size_t size, struct caller caller,
                                                                  enum allocator allocator)
{
    if (unlikely(tracker.sample_bytes) && !sampler_takes(size))
        return 0;
    return site_cache_find(&thread->sites, caller, allocator);
}

__attribute__((noinline, unused)) static void record_count_stale(struct process_thread *thread,
                                                                 struct live_block stale)
{
    record_count_free(thread, &stale);
}

/** Just after a slow path, whose frames may hold a block's address, and so hide a leak. A function
 *  that makes calls keeps nothing below its stack pointer. */
__attribute__((always_inline)) static inline void record_wipe_dead_frames(void)
{
    uint64_t words = SLOW_PATH_STACK_BYTES / 8;
    __asm__ volatile("lea -%c2(%%rsp), %%rdi; rep stosq"
                     : "+c"(words)
                     : "a"(0L), "i"(SLOW_PATH_STACK_BYTES)
                     : "rdi", "memory");
}

/** Puts @block in the table without counting it. */
__attribute__((always_inline)) static inline bool record_put(struct process_thread *thread,
                                                             const struct live_block *block)
{
    uint64_t extent = block->size_bytes;
    if (tracker.is_glibc)
        extent = glibc_chunk_word((void *)block->address);
    unsigned level = block_level_for(extent);
    uint64_t *entry = block_table_find(&process.blocks, level, block->address);
    if (unlikely(!entry)) {
        entry = block_table_entry_slow(&process.blocks, level, block->address);
        record_wipe_dead_frames();
    }
    if (unlikely(!entry)) {
        ledger_writer_stop(&process.ledger, ENOMEM);
        return false;
    }
    if (unlikely(*entry)) /* its free went past the tracker */
        record_count_stale(thread, block_entry_unpack(level, entry, block->address));
    block_entry_store(entry, level, block);
    return true;
}

/** Does nothing if @pointer is NULL or @site is 0. */
__attribute__((always_inline)) static inline void
record_allocation(struct process_thread *thread, uint32_t site, void *pointer, size_t size_bytes)
{
    struct ledger_header *ledger = process.ledger.header;
    struct live_block block = {(uintptr_t)pointer, size_bytes, site, RELAXED_LOAD(ledger->stamp)};
    if (unlikely(!pointer || !site) || !record_put(thread, &block))
        return;
    thread->newest_block = block.address;
    record_count(thread->index, LEDGER_ALLOCATED, &block);
}

/** Takes a block out of the table without counting it. False if it is not there. */
__attribute__((always_inline)) static inline bool record_take(void *pointer, struct live_block *out)
{
    if (likely(tracker.is_glibc)) {
        block_table_prefetch(&process.blocks, (uintptr_t)pointer);
        unsigned level = block_level_for(glibc_chunk_word(pointer));
        if (likely(block_table_take_from(&process.blocks, level, (uintptr_t)pointer, out)))
            return true;
    }
    struct live_block found = {0};
    bool is_there = block_table_take(&process.blocks, (uintptr_t)pointer, &found);
    *out = found;
    return is_there;
}

/** For a block that is gone, or has moved. */
__attribute__((always_inline)) static inline void record_forget_pool(struct process_thread *thread,
                                                                     const struct live_block *block)
{
    if (unlikely(process_pools_are_told)) {
        process_pools_forget(thread, range_at(block->address, block->size_bytes));
        record_wipe_dead_frames();
    }
}

__attribute__((always_inline)) static inline void record_free(struct process_thread *thread,
                                                              void *pointer)
{
    struct live_block block;
    if (likely(record_take(pointer, &block))) {
        record_count_free(thread, &block);
        record_forget_pool(thread, &block);
    }
}

/** A realloc counts as a free and a new allocation, also if the block stays where it is. */
struct resize {
    uint32_t site;
    bool was_known;
    struct live_block before;
};

__attribute__((always_inline)) static inline struct resize
record_resize_begin(struct process_thread *thread, void *old, size_t size, struct caller caller,
                    enum allocator allocator)
{
    struct resize resize = {.site = record_site(thread, size, caller, allocator)};
    resize.was_known = old && record_take(old, &resize.before);
    return resize;
}

/** Also wipes the old address, which the stack must not keep. */
__attribute__((always_inline)) static inline void
record_resize_end(struct process_thread *thread, struct resize *resize, void *block, size_t size)
{
    if (resize->was_known && !block && size)
        record_put(thread, &resize->before);
    else if (resize->was_known)
        record_count_free(thread, &resize->before);
    if (resize->was_known && (block || !size) && (uintptr_t)block != resize->before.address)
        record_forget_pool(thread, &resize->before);
    record_allocation(thread, resize->site, block, size);
    *(volatile uint64_t *)&resize->before.address = 0;
}
