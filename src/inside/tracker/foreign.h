/* Records a call of an allocator's own function, which may or may not come back through malloc. */
#pragma once

#include "process/stacks/walker.h"

/** Any function of at most four words. */
typedef void *foreign_function(size_t, size_t, size_t, size_t);

struct foreign_call {
    foreign_function *function;
    size_t arguments[4];
};

/** The call may throw. */
void *foreign_allocate(const struct foreign_call *call, size_t size, struct caller caller,
                       enum allocator allocator);

/** The first argument is the old block, as for realloc. */
void *foreign_resize(const struct foreign_call *call, size_t size, struct caller caller);

/** After @block has changed its size in place. */
void foreign_note_resize(void *block, size_t size, struct caller caller);

/** Before @block is freed. */
void foreign_note_free(void *block);
