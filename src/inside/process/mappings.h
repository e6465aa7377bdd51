/* The memory that the program takes straight from the kernel, with mmap, mremap, brk and sbrk. The
 * C library's own calls, for malloc, thread stacks and modules, are left out. */
#pragma once

#include "process/threads.h"

extern struct direct_mapping_table process_mappings;

/* These take a lock. @thread is busy, or is NULL in the middle of the allocator's own work. */

/** After @range has been mapped. A @site of 0 stands for the allocator. */
void process_mappings_add(const struct process_thread *thread, struct range range, uint32_t site);

/** Before @range is unmapped, since another thread may map something there at once. */
void process_mappings_remove(const struct process_thread *thread, struct range range);

/** Counts what the child has inherited. */
void process_mappings_after_fork(void);

/** The pages of a mapping; empty if the kernel would refuse it. */
static inline struct range process_pages_at(uint64_t address, uint64_t bytes)
{
    if (address % PAGE_BYTES || (address | bytes) >> BLOCK_ADDRESS_BITS)
        return (struct range){0};
    return pages_at(address, bytes);
}
