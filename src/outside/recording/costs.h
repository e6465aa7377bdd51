/* What `dowse calls` counted. An instruction is a stack of one node. */
#pragma once

#include "base/vector.h"

/** How often one thread ran one instruction. A call also has what it spent in .plt. */
struct instruction_cost {
    uint32_t stack, thread;
    uint64_t count;
};

/** One thread's calls from one instruction to one entry. */
struct call_cost {
    uint32_t site; /* NO_INDEX for the kernel, which starts the program and calls signal handlers */
    uint32_t callee, thread;
    uint64_t calls;           /* 0 if they began before a fork, or before collection did */
    uint64_t recursive_calls; /* those that found the function active already */
    uint64_t inclusive;       /* the instructions that ran during all the others */
};

DEFINE_VECTOR(instruction_cost_vector, struct instruction_cost)
DEFINE_VECTOR(call_cost_vector, struct call_cost)

struct costs {
    bool are_counted; /* the recording is one of costs, though they may all be 0 */
    struct instruction_cost_vector instructions;
    struct call_cost_vector calls;
};

static inline uint64_t costs_total(const struct costs *costs)
{
    return VECTOR_SUM(instruction, &costs->instructions, instruction->count);
}
