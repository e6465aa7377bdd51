/* What the tracker does with a block that the allocator has just given. */
#pragma once

#include <string.h>

#include "process/leftovers.h"
#include "tracker/record.h"

/* What the allocator lets the program use, as far as the tracker can tell. */
static inline size_t usable_bytes(const void *block, size_t size)
{
    return tracker.is_glibc ? (glibc_chunk_word(block) & ~(uint64_t)GLIBC_CHUNK_FLAGS) - 8 : size;
}

/* A reused block still has its last owner's pointers, which would keep lost blocks reachable. Its
 * contents from @offset on are undefined, so zeros are as good as any. */
static inline void clear_leftovers(char *block, size_t offset, size_t size)
{
    if (unlikely(!block || !tracker.clears_leftovers) ||
        (tracker.is_glibc && glibc_chunk_word(block) & GLIBC_CHUNK_IS_MAPPED))
        return;
    size = usable_bytes(block, size);
    if (offset >= size)
        return;
    if (likely(size - offset < PAGE_BYTES)) {
        memset(block + offset, 0, size - offset);
        return;
    }
    leftovers_clear((struct range){(uintptr_t)block + offset, (uintptr_t)block + size},
                    tracker.is_glibc);
    record_wipe_dead_frames();
}

/** Records @block, leaves the tracker and returns the block. */
__attribute__((always_inline)) static inline void *
finish_allocation(struct process_thread *thread, uint32_t site, void *block, size_t size)
{
    clear_leftovers(block, 0, size);
    record_allocation(thread, site, block, size);
    thread_leave(thread);
    return block;
}
