/* The stacks of coroutines, and those that threads have left in order to run one. */
#pragma once

#include "heaps/heap.h"

enum {
    SMALLEST_STACK_BYTES = 8 << 10
};

/** What the scan has seen that may lead to a stack. The first two are known by a pointer to
 * themselves. */
struct stack_marks {
    struct u64_vector ucontexts; /* the addresses of those pointers */
    struct u64_vector threads;   /* the addresses of control blocks */
    struct u64_vector blocks;    /* the numbers of those that are large enough for a stack */
};

/** Adds what it finds to the heap's stacks. The graph has been scanned. Returns whether the graph
 * must be scanned again. */
bool coroutines_find(const struct heap *heap, const struct stack_marks *marks);
