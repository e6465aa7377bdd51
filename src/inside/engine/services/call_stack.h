/* A thread's shadow stack: the calls that it has made and not yet returned from. A probe has one if
 * it sets `call_stack`.
 *
 * The probe pushes a frame at each function's entry, and a return that finds its own rsp on top
 * pops it, both inline. All else is done in C: exceptions, longjmp and coroutines. Frames that are
 * left without a return are closed and put aside, and opened again if the program comes back to
 * them. If the jump of a longjmp is in another block than its load of rsp, that waits for the next
 * return. */
#pragma once

#include "engine/code/ops.h"
#include "engine/engine.h"

/** The start of a probe's frame. A tail call may have one of its own, with the same `sp`. */
struct call_frame {
    uint64_t sp; /* where the return address is */
};

enum {
    CALL_FRAME_BYTES_MAX = 64,
    /* So many frames may be pushed without call_stack_check_room. */
    CALL_STACK_SPARE_FRAMES = 1 << 20,
};

/** Every function may be NULL. */
struct call_stack_client {
    size_t frame_bytes; /* a multiple of 8 */
    /** Adds code for a frame that a return pops. It may change only the register @spare. */
    void (*popped)(struct ops *ops, struct op_value frame, struct op_value spare);
    /** The top frame ends without a return. With @hands_over it is the loader's resolver, and the
     *  same call goes on in the function that was found. */
    void (*closed)(struct engine_thread *thread, struct call_frame *frame, bool hands_over);
    /** The new top frame is one that `closed` has left so. Or it has zeros for the probe's words,
     * and stands for a return that had no call. */
    void (*opened)(struct engine_thread *thread, struct call_frame *frame);
    /** Which frames stay when the stack is full. The others go without a word. By default the inner
     *  half stays. */
    bool (*is_needed)(const struct call_frame *frame);
};

/* For C code, in the thread concerned or while that rests. */

/** The bottom frame is no call, and its `sp` is above all others. */
struct call_frame *call_stack_bottom(const struct engine_thread *thread);

/** The frame that is @steps further in, or for a negative number further out. */
static inline struct call_frame *call_stack_step(const struct call_frame *frame, ptrdiff_t steps)
{
    ptrdiff_t frame_bytes = engine.probe->call_stack->frame_bytes;
    return (struct call_frame *)((const char *)frame + steps * frame_bytes);
}

/** Pushes a copy of @frame, for which `opened` is called. */
void call_stack_open(struct engine_thread *thread, const struct call_frame *frame);
void call_stack_close_all(struct engine_thread *thread);

/* For added code. An entry is: call_stack_load_next, call_stack_check_room, the stores of the
 * probe's own words, and call_stack_push. */

/** These set the register @frame to the top frame, or to the place of a new one. */
void call_stack_load_top(struct ops *ops, struct op_value frame);
void call_stack_load_next(struct ops *ops, struct op_value frame);

/** Goes on at @has_room if the new @frame fits. Else it makes room, and the code that follows must
 *  begin again at call_stack_load_next. */
void call_stack_check_room(struct ops *ops, struct op_value frame, struct op_label has_room);

/** Gives the new @frame the program's rsp, and makes it the top one. */
void call_stack_push(struct ops *ops, struct op_value frame);

/** Before the last instruction of every block: follows a return, or a jump to another frame. */
void call_stack_leave_block(struct ops *ops, const struct block_plan *plan);

/** For the engine: gives a new thread an empty stack. */
void call_stack_reset(struct engine_thread *thread);
