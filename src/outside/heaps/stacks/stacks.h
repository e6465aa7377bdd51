/* Which parts of a process's stacks are alive: those of its threads, and those of its coroutines.
 *
 * Dropping a live word would make a false leak, so a part is dead only where the evidence is
 * conclusive. Where it is only likely, the part is doubtful, and what it holds is possibly lost. */
#pragma once

#include "heaps/heap.h"
#include "heaps/stacks/code.h"

/** The stack that a thread was made with. */
struct thread_stack {
    struct range range;
    uint32_t thread; /* an index into the heap's */
    /* The thread runs on a coroutine's or a signal handler's stack, which may lie within this one.
     */
    bool is_left;
};

/** A pointer that is stored in disguise. */
struct disguised_pointer {
    uint64_t address, value;
};

DEFINE_VECTOR(thread_stack_vector, struct thread_stack)
DEFINE_VECTOR(disguised_pointer_vector, struct disguised_pointer)

struct stacks {
    struct target_code code;
    struct target_frame_vector frames;  /* of the heap's threads, in turn and innermost first */
    struct thread_stack_vector threads; /* by address */
    struct range_vector ended; /* the stacks of threads that have, which glibc keeps for reuse */

    /* Sets, as in base/ranges.h. */
    struct range_vector dead, doubtful;
    /* Live frames in memory that the program has declared as something else, such as an array of
     * characters. */
    struct range_vector borrowed;

    /* Pointers into the middle of a block that own it: the stack pointer of a parked coroutine, and
     * a thread's pointer to its table of thread-local blocks. */
    struct map owners;
    struct disguised_pointer_vector disguised;
};

/** Finds the stacks of the threads, whether they run or have ended. The graph has its objects. */
struct stacks *stacks_create(const struct heap *heap);
void stacks_destroy(struct stacks *stacks);

/** The lowest address that is alive if @frame is its thread's innermost on a stack. */
static inline uint64_t stacks_floor_of(const struct target_frame *frame)
{
    return align_down(frame->stack.start - (frame->is_interrupted ? RED_ZONE_BYTES : 0), 8);
}
