#include "unwind/stack_memory.h"

#include <errno.h>

#include "base/syscall.h"

/* A stack pointer further than this below the deepest one so far is on another stack. */
#define LARGEST_STEP_BYTES (UINT64_C(256) << 20)

/* rt_sigprocmask copies the new mask in before it rejects an invalid operation. */
static bool is_readable(uint64_t address)
{
    return address && RAW_SYSCALL(rt_sigprocmask, -1, address, 0, 8) == -EINVAL;
}

bool stack_memory_probe(struct range *readable, uint64_t address)
{
    if (address % 8 != 0 || !is_readable(address))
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
        if (!is_readable(page)) {
            stack->floor = page;
            return false;
        }
    }
    stack->reached.start = first;
    return true;
}
