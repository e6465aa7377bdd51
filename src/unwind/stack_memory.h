/* Reads a stack of this process without ever faulting: wrong unwind tables must not crash the
 * program. Freestanding, and safe in a signal handler. */
#pragma once

#include "base/macros.h"

/** Asks the kernel whether the word at @address can be read. If so, @readable then covers it. */
bool stack_memory_probe(struct range *readable, uint64_t address);

/** @readable is whole pages that are known to be there. It may start out empty. */
static inline bool stack_memory_read(struct range *readable, uint64_t address, uint64_t *out)
{
    if (unlikely(!range_contains(*readable, address) || address % 8 != 0) &&
        !stack_memory_probe(readable, address))
        return false;
    *out = *(const uint64_t *)address;
    return true;
}

/** The part of a thread's own stack that it is known to have reached. */
struct own_stack {
    struct range reached;
    uint64_t floor; /* an unreadable page below the stack, or 0 */
};

/** @top is in the highest page of the stack. */
static inline struct own_stack own_stack_at(uint64_t top)
{
    uint64_t page = align_down(top, PAGE_BYTES);
    return (struct own_stack){{page, page + PAGE_BYTES}, 0};
}

/** Whether @sp is on this stack, and not on a coroutine's or a signal stack. If it is, `reached`
 *  then covers it. */
bool own_stack_reach(struct own_stack *stack, uint64_t sp);
