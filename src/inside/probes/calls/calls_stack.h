/* A thread's shadow stack: the calls that it has made and not yet returned from.
 *
 * Translated code pushes a frame at each function's entry, and pops it at a return that finds its
 * own rsp on top. All else comes here: exceptions, longjmp and coroutines. Frames that are left
 * without a return are closed and put aside, and opened again if the program comes back to them. */
#pragma once

#include "base/map.h"
#include "engine/thread.h"
#include "ledger/layout/cost_layout.h"

/** A tail call has a frame of its own, with the same `sp`. */
struct call_frame {
    uint64_t sp;     /* where the return address is */
    uint32_t edge;   /* the slot that gets the clock at the return */
    uint32_t active; /* the slot of a byte that is cleared then */
};

/** It lies in the area's `private_page`. */
struct calls_thread {
    struct cost_edge empty_bucket; /* what slot 0 leads to */
    struct call_frame *top, *limit;
    uint32_t site; /* of the call that is being made */
    uint32_t edge; /* from calls_find_edge to translated code */
    bool is_collecting;
    uint64_t repeat_count; /* rcx before a rep */

    uint32_t area;
    bool has_shared_area;
    uint64_t mapped_bytes[2]; /* of the area's parts, under a tight limit */
    struct map aside_by_sp;
    struct aside_frame *aside;
    uint32_t aside_count, last_segment;
};

enum {
    CALLS_FRAMES_MAX = 1 << 22,
    CALLS_THREAD_BYTES = COST_AREA_BYTES + CALLS_FRAMES_MAX * sizeof(struct call_frame),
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

/** Empties the stack without counting anything. */
void calls_stack_reset(struct engine_thread *thread);
void calls_stack_close_all(struct engine_thread *thread);

/** Around a change of area: the first makes the frames independent of it, and the second opens them
 *  in the new one. */
void calls_stack_detach(struct engine_thread *thread);
void calls_stack_attach(struct engine_thread *thread);

/* Callouts. */

/** Before a return that does not match the top frame. Afterwards it does. */
void calls_stack_before_return(struct engine_thread *thread, const void *unused);

/** Before an indirect jump that follows a load of rsp. */
void calls_stack_before_jump(struct engine_thread *thread, const void *unused);

/** At `limit`: drops the frames of recursive calls, which count nothing. */
void calls_stack_make_room(struct engine_thread *thread, const void *unused);

/** At the entry of a function to collect in. */
void calls_stack_start_collecting(struct engine_thread *thread, const void *unused);
