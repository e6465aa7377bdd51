/* Records a call of an allocator's own function, which may or may not come back through malloc. */
#pragma once

#include "process/allocators.h"
#include "process/stacks/walker.h"

/** Any function of at most six words. */
typedef void *foreign_function(size_t, size_t, size_t, size_t, size_t, size_t);

struct foreign_call {
    foreign_function *target;
    const struct allocator_function *function;
    const size_t *arguments; /* six */
    struct caller caller;
};

/** Makes the call, which may throw, and returns its result. */
void *foreign_serve(const struct foreign_call *call);

/** Before @block is freed. */
void foreign_note_free(void *block);

/** mimalloc's mi_heap_visit_blocks, if the program has it. */
extern foreign_function *foreign_heap_visitor;
