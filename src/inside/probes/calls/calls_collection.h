/* Decides each thread's `is_collecting`, and has dowse dump or zero the counts: at the entry and
 * the return of the functions that it has named, and at the requests of callgrind.h and
 * cachegrind.h. */
#pragma once

#include "engine/services/client_requests.h"
#include "probes/calls/calls_stack.h"

extern struct collection_options calls_collection;

/** Whether the process is between a start and a stop. It changes only while all threads rest. */
extern bool calls_are_started;

/** If a probe sets this, it is called whenever that changes, under the engine's lock. */
extern void (*calls_on_restart)(void);

/** After probe_open. */
void calls_collection_start(void);
void calls_collection_thread_created(struct engine_thread *thread);

/** Before the process ends, which ends the calls of @thread too. */
void calls_collection_end(struct engine_thread *thread);

/** The probe's `client_request`. */
void calls_collection_serve(struct engine_thread *thread, struct client_request *request);

/** Has dowse cut the counts now. @text is as the @cut needs it. The caller holds no lock, unless
 *  the thread is leaving. */
void calls_collection_cut(struct engine_thread *thread, enum cost_cut cut, const char *text);

/* A function that has triggers gets a frame of a special kind below that of its outermost call.
 * While that is open, these bytes of the function's slot are set. */
enum {
    TRIGGER_IS_OPEN_BYTE = 1, /* the frame's `active`, which is odd for no other frame */
    TRIGGER_BITS_BYTE,
};

static inline bool calls_frame_is_trigger(const struct calls_frame *open)
{
    return open->active & TRIGGER_IS_OPEN_BYTE;
}

/** A closed one has the triggers in place of a site. */
static inline bool calls_call_is_trigger(struct call call)
{
    return call.site && call.site < 1 << TRIGGER_COUNT;
}

/** These stand in for the functions of calls_stack_client, for such a frame. */
void calls_collection_open(struct engine_thread *thread, struct calls_frame *frame);
void calls_collection_close(struct engine_thread *thread, struct calls_frame *frame);

/** As the last, for a frame that is about to be opened again. It dumps nothing. */
void calls_collection_suspend(struct engine_thread *thread, struct calls_frame *frame);

/** Adds code at the entry of the function with this slot, and for a frame that a return pops. */
void calls_collection_entered(struct ops *ops, uint64_t frame, uint32_t function);
void calls_collection_popped(struct ops *ops, struct op_value active);
