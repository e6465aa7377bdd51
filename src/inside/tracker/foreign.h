/* Records a call of an allocator's own function, which may or may not come back through malloc. */
#pragma once

#include "functions/allocators.h"
#include "process/stacks/walker.h"

/** Any function of at most six words. */
typedef void *foreign_function(size_t, size_t, size_t, size_t, size_t, size_t);

struct foreign_call {
    foreign_function *target;
    const struct allocator_function *function;
    const size_t *arguments; /* six */
    struct caller caller;
};

/** Arguments count from 1, and 0 stands for one that the function does not have. */
static inline size_t foreign_argument(const struct foreign_call *call, unsigned position)
{
    return position ? call->arguments[position - 1] : 0;
}

/** Without recording it. */
static inline void *foreign_make_call(const struct foreign_call *call)
{
    const size_t *words = call->arguments;
    return call->target(words[0], words[1], words[2], words[3], words[4], words[5]);
}

/** The block that a call has given, if any. */
static inline void *foreign_block_of(const struct foreign_call *call, void *result)
{
    if (!call->function->result)
        return result;
    return (int)(intptr_t)result == 0 ? *(void **)foreign_argument(call, call->function->result)
                                      : NULL;
}

/** Only a function that makes a string needs @block. */
static inline size_t foreign_bytes_of(const struct foreign_call *call, const void *block)
{
    const struct allocator_function *function = call->function;
    if (block && function->traits & TRAIT_TEXT)
        return allocator_function_text_bytes(function, block);
    return allocator_function_bytes(function, foreign_argument(call, function->size),
                                    foreign_argument(call, function->count));
}

/** Makes the call, which may throw, and returns its result. */
void *foreign_serve(const struct foreign_call *call);

/** Before @block is freed. */
void foreign_note_free(void *block);

/** Before @heap is destroyed. @visitor is the mi_heap_visit_blocks of the same mimalloc, or NULL.
 */
void foreign_free_heap(foreign_function *visitor, size_t heap);

/** mimalloc's mi_heap_visit_blocks, if the program has it. */
extern foreign_function *foreign_heap_visitor;
