#include "unwind/stack_memory.h"

#include "base/syscall.h"

/* A stack pointer further than this below the deepest one so far is on another stack. */
#define LARGEST_STEP_BYTES (UINT64_C(256) << 20)

bool stack_memory_probe(struct range *readable, uint64_t address)
{
    if (address % 8 != 0 || !raw_is_readable(address))
        return false;
    uint64_t page = align_down(address, PAGE_BYTES);
    *readable = (struct range){page == readable->end ? readable->start : page, page + PAGE_BYTES};
    return true;
}

bool own_stack_reach(struct own_stack *stack, uint64_t sp)
{
    if (range_contains(stack->reached, sp))
        return true;
    if (sp < stack->floor || stack->reached.start - sp > LARGEST_STEP_BYTES)
        return false;
    /* Upwards, since a read just below the main thread's stack would make it grow. */
    uint64_t first = align_down(sp, PAGE_BYTES);
    for (uint64_t page = first; page < stack->reached.start; page += PAGE_BYTES) {
        if (!raw_is_readable(page)) {
            stack->floor = page;
            return false;
        }
    }
    stack->reached.start = first;
    return true;
}
