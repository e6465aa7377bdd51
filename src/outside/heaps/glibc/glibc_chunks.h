/* Walks glibc's chunks from header to header, and steps over what the program has overwritten. */
#pragma once

#include "heaps/heap.h"
#include "heaps/window.h"

/** A header that is no header. */
struct chunk_damage {
    uint64_t address;       /* of its size word */
    struct range preceding; /* the block that ends there, or empty */
};

struct chunk_walk {
    struct heap *heap;
    struct window *window;
    uint64_t damage_count;
    struct chunk_damage first_damage;
    uint64_t skipped_bytes; /* from each damaged header to the next sound ones */
    uint64_t missing_bytes; /* that the target lacks */
};

/** Memory that chunks fill one after another. */
struct chunk_run {
    struct range range; /* from the first chunk; its end may be no more than a bound */
    uint64_t top;       /* the arena's top chunk, wherever that is; 0 if unknown */
    bool is_main;       /* of the main arena */
    bool spans_gaps;    /* it lies in the break, which the program may have moved too */
};

/** Whether enough sound headers follow each other from the run's start to rule out chance. */
bool chunk_walk_is_likely(struct chunk_walk *walk, const struct chunk_run *run);

/** Appends the chunks in use to the graph's objects, and all sound memory to `not_roots`. What is
 *  skipped stays a root, so that what it points to is not called lost. Returns the run's end. */
uint64_t chunk_walk_run(struct chunk_walk *walk, const struct chunk_run *run);

/** The same for a chunk with a mapping of its own at @page, which ends by @limit. Returns its end,
 *  or 0 if there is none. */
uint64_t chunk_walk_mapped(struct chunk_walk *walk, uint64_t page, uint64_t limit);
