/* Records the program's calls of its allocator, and lets that allocator serve them. An allocator
 * builds its functions on each other, and only the outermost call is recorded. */
#pragma once

#include "functions/allocators.h"
#include "probes/heap/heap.h"

/** A call that has yet to return. */
struct forwarded_call {
    const struct allocator_function *function; /* NULL if there is none */
    uint64_t sp, return_address;
    uint64_t bytes, extra_bytes, result_address, heap;
    uint32_t site;
    struct live_block old; /* that it resizes, out of the table; with a site of 0 if none */
};

/** A thread's probe area. */
struct forward_thread {
    struct heap_thread heap;
    struct forwarded_call call;
};

static inline struct forward_thread *forward_thread(struct engine_thread *thread)
{
    return thread_probe_area(thread);
}

/** During `module_loaded`. Returns whether the module has an allocator. */
bool forward_module_loaded(struct engine_module *module);
void forward_module_unloaded(const struct engine_module *module);

/** Whether the thread is inside a call that may take memory from the kernel. */
bool forward_is_inside(struct engine_thread *thread);
