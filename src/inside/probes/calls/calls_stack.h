/* What the frames of a thread's shadow stack count, and the edges that they count in. */
#pragma once

#include "base/map.h"
#include "engine/services/call_stack.h"
#include "ledger/layout/cost_layout.h"

/** A call as slots that hold in any area. With neither, it is a frame that does nothing. For the
 *  frames of triggers, see calls_collection.h. */
struct call {
    uint32_t site, function;
};

struct calls_frame {
    struct call_frame common;
    union {
        struct {
            uint32_t edge;   /* the slot that gets the clock at the return */
            uint32_t active; /* the slot of a byte that is cleared then */
        };
        struct call call; /* while it is closed */
    };
};

/** It lies in the area's `private_page`. */
struct calls_thread {
    struct cost_edge empty_bucket; /* what slot 0 leads to */
    uint32_t site;                 /* of the call that is being made */
    uint32_t edge;                 /* from calls_find_edge to translated code */
    bool is_collecting;            /* the sum of the next two, and of the process's state */
    bool is_paused;
    uint32_t within_count; /* of the open frames that have TRIGGER_WITHIN */
    uint64_t repeat_count; /* rcx before a rep */

    /* For calls_extras.h. */
    bool has_jumped;           /* from `site`, to the block that is about to run */
    uint32_t system_call_site; /* or 0 */
    uint64_t start_ticks, start_processor_ticks;
    uint32_t blocks_given, blocks_left; /* before the thread tells of them */

    uint32_t area;
    bool has_mapped_area, has_shared_area;
    uint64_t mapped_bytes[2]; /* of the area's parts, under a tight limit */
};

static inline struct calls_thread *calls_thread(struct engine_thread *thread)
{
    return thread_probe_area(thread);
}

static inline void *calls_slot(struct engine_thread *thread, uint32_t slot)
{
    return (char *)thread_probe_area(thread) + slot;
}

/** What is added to a site's slot, in 16 bits, to give the bucket of its edge to @function. */
static inline uint16_t calls_bucket_offset(uint32_t function)
{
    return hash_u64(function);
}

/** The slot of an edge, which is made if it is new. */
uint32_t calls_find_edge(struct engine_thread *thread, uint32_t site, uint32_t function);

extern const struct call_stack_client calls_stack_client;

/** Around a change of area: the first makes the frames independent of it, and the second opens them
 *  in the new one. */
void calls_stack_detach(struct engine_thread *thread);
void calls_stack_attach(struct engine_thread *thread);
