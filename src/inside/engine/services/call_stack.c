#include "engine/services/call_stack.h"

#include <string.h>

#include "base/invariant.h"
#include "ledger/writer/private_memory.h"

#define CLIENT (engine.probe->call_stack)
#define SP_OF(frame) OP_MEMBER(frame, struct call_frame, sp)

enum {
    FRAMES_MAX = 1 << 22,
    ASIDE_MAX = 1 << 20,
    OTHER_STACK_SEARCH = 256,
    /* The words that .plt pushes for the loader's resolver, which drops them before it jumps on. */
    RESOLVER_BYTES = 16,
};

/** Frames that were put aside together are one segment. */
struct aside_frame {
    uint32_t below, segment;
    struct call_frame frame; /* and the probe's words */
};

struct call_stack {
    struct map aside_by_sp;
    char *aside;
    uint32_t aside_count, last_segment;
    _Alignas(CALL_FRAME_BYTES_MAX) struct call_frame bottom; /* and all the others */
};

struct call_frame *call_stack_bottom(const struct engine_thread *thread)
{
    return &thread->call_stack->bottom;
}

void call_stack_reset(struct engine_thread *thread)
{
    INVARIANT(CLIENT->frame_bytes <= CALL_FRAME_BYTES_MAX);
    if (!thread->call_stack)
        thread->call_stack =
            engine_allocate(sizeof(struct call_stack) + FRAMES_MAX * CLIENT->frame_bytes);
    thread->top_frame = call_stack_bottom(thread);
    thread->top_frame->sp = UINT64_MAX;
    thread->frame_limit = call_stack_step(thread->top_frame, FRAMES_MAX - CALL_STACK_SPARE_FRAMES);
    private_map_clear(&thread->call_stack->aside_by_sp);
    thread->call_stack->aside_count = 0;
}

/* A frame is too short for memcpy to pay. */
static void copy_frame(struct call_frame *to, const struct call_frame *from)
{
    for (size_t i = 0; i < CLIENT->frame_bytes / sizeof(uint64_t); i++)
        ((uint64_t *)to)[i] = ((const uint64_t *)from)[i];
}

static void make_room(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    struct call_frame *kept = call_stack_bottom(thread);
    const struct call_frame *middle = call_stack_step(kept, FRAMES_MAX / 2);
    for (const struct call_frame *frame = kept; frame < thread->top_frame;) {
        frame = call_stack_step(frame, 1);
        if (CLIENT->is_needed ? CLIENT->is_needed(frame) : frame > middle) {
            kept = call_stack_step(kept, 1);
            copy_frame(kept, frame);
        }
    }
    thread->top_frame = kept;
}

void call_stack_open(struct engine_thread *thread, const struct call_frame *frame)
{
    if (thread->top_frame >= thread->frame_limit)
        make_room(thread, NULL);
    thread->top_frame = call_stack_step(thread->top_frame, 1);
    copy_frame(thread->top_frame, frame);
    if (CLIENT->opened)
        CLIENT->opened(thread, thread->top_frame);
}

/* Returns the frame, which lasts until the next push. */
static const struct call_frame *close_top(struct engine_thread *thread, bool hands_over)
{
    struct call_frame *frame = thread->top_frame;
    if (CLIENT->closed)
        CLIENT->closed(thread, frame, hands_over);
    thread->top_frame = call_stack_step(frame, -1);
    return frame;
}

void call_stack_close_all(struct engine_thread *thread)
{
    while (thread->top_frame > call_stack_bottom(thread))
        close_top(thread, false);
}

static size_t aside_bytes(void)
{
    return offsetof(struct aside_frame, frame) + CLIENT->frame_bytes;
}

static struct aside_frame *aside_at(const struct call_stack *stack, uint32_t index)
{
    return (struct aside_frame *)(stack->aside + index * aside_bytes());
}

/* There is one place for each address and each @rank among the tail calls there. */
static uint32_t aside_place(struct call_stack *stack, uint64_t sp, uint32_t rank)
{
    uint32_t index = map_find(&stack->aside_by_sp, sp, rank);
    if (index != NO_INDEX)
        return index;
    if (!stack->aside)
        stack->aside = engine_allocate(ASIDE_MAX * aside_bytes());
    if (stack->aside_count == ASIDE_MAX) {
        private_map_clear(&stack->aside_by_sp);
        stack->aside_count = 0;
    }
    engine_map_set(&stack->aside_by_sp, sp, rank, stack->aside_count);
    return stack->aside_count++;
}

static void put_aside_above(struct engine_thread *thread, const struct call_frame *kept)
{
    struct call_stack *stack = thread->call_stack;
    uint32_t segment = ++stack->last_segment | 1U << 31;
    struct aside_frame *above = NULL;
    for (uint32_t rank = 0; thread->top_frame > kept;) {
        const struct call_frame *frame = close_top(thread, false);
        rank = above && above->frame.sp == frame->sp ? rank + 1 : 0;
        uint32_t index = aside_place(stack, frame->sp, rank);
        if (above)
            above->below = index;
        above = aside_at(stack, index);
        above->below = NO_INDEX;
        above->segment = segment;
        copy_frame(&above->frame, frame);
    }
}

/* Opens the frame that was put aside at @sp, and those below it. They go on top of the present
 * ones, so a coroutine seems to be called by whoever resumed it. */
static bool take_back(struct engine_thread *thread, uint64_t sp)
{
    struct call_stack *stack = thread->call_stack;
    uint32_t index = map_find(&stack->aside_by_sp, sp, 0), above = NO_INDEX;
    uint32_t segment = index == NO_INDEX ? 0 : aside_at(stack, index)->segment;
    /* The list is turned round, so that the outermost frame is opened first. */
    while (segment && index != NO_INDEX && aside_at(stack, index)->segment == segment) {
        struct aside_frame *aside = aside_at(stack, index);
        uint32_t below = aside->below;
        aside->below = above;
        aside->segment = 0;
        above = index;
        index = below;
    }
    for (index = above; index != NO_INDEX; index = aside_at(stack, index)->below)
        call_stack_open(thread, &aside_at(stack, index)->frame);
    return above != NO_INDEX && thread->top_frame->sp == sp;
}

/* The innermost frame that is still on the stack if that is at @sp. It is the bottom one if the
 * program has moved to a stack above all of them. */
static const struct call_frame *first_above(const struct engine_thread *thread, uint64_t sp)
{
    const struct call_frame *frame = thread->top_frame;
    while (frame->sp < sp)
        frame = call_stack_step(frame, -1);
    return frame;
}

/* Makes the frame whose return address is at @sp the top one. False if there is none. */
static bool return_to(struct engine_thread *thread, uint64_t sp)
{
    const struct call_frame *frame = first_above(thread, sp);
    for (unsigned i = 0; i < OTHER_STACK_SEARCH && frame > call_stack_bottom(thread); i++) {
        if (frame->sp == sp) {
            put_aside_above(thread, frame);
            return true;
        }
        frame = call_stack_step(frame, -1);
    }
    return take_back(thread, sp);
}

static void unwind_to(struct engine_thread *thread, uint64_t sp)
{
    const struct call_frame *frame = first_above(thread, sp);
    if (frame > call_stack_bottom(thread))
        put_aside_above(thread, frame);
}

/* Before a return that does not match the top frame. Afterwards it does. */
static void before_return(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    uint64_t sp = thread->registers[RSP];
    if (return_to(thread, sp))
        return;
    unwind_to(thread, sp);
    const struct call_frame blank[CALL_FRAME_BYTES_MAX / sizeof(struct call_frame)] = {{sp}};
    call_stack_open(thread, blank);
}

/* Before an indirect jump that follows a load of rsp. */
static void before_jump(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    uint64_t sp = thread->registers[RSP];
    if (thread->top_frame->sp == sp - RESOLVER_BYTES)
        close_top(thread, true);
    if (thread->top_frame->sp != sp && return_to(thread, sp - 8)) {
        while (thread->top_frame->sp == sp - 8)
            close_top(thread, false);
    } else {
        unwind_to(thread, sp);
    }
}

void call_stack_load_top(struct ops *ops, struct op_value frame)
{
    ops_put(ops, OPS_MOVE, frame, OP_THREAD_MEMBER(top_frame));
}

void call_stack_load_next(struct ops *ops, struct op_value frame)
{
    call_stack_load_top(ops, frame);
    ops_put(ops, OPS_ADD, frame, op_constant(CLIENT->frame_bytes));
}

void call_stack_check_room(struct ops *ops, struct op_value frame, struct op_label has_room)
{
    ops_branch(ops, frame, IS_BELOW, OP_THREAD_MEMBER(frame_limit), has_room);
    ops_call(ops, make_room, NULL, 0);
}

void call_stack_push(struct ops *ops, struct op_value frame)
{
    ops_put(ops, OPS_MOVE, SP_OF(frame), op_program_register(RSP));
    ops_put(ops, OPS_MOVE, OP_THREAD_MEMBER(top_frame), frame);
}

/* A return ends the top frame, and those below it that tail calls have left at the same place. */
static void pop_frames(struct ops *ops)
{
    struct op_value top = ops_register(ops), spare = ops_register(ops);
    struct op_value sp = op_program_register(RSP);
    struct op_label again = ops_label(ops), other_frame = ops_label(ops), pop = ops_label(ops);
    ops_land(ops, again);
    call_stack_load_top(ops, top);
    ops_branch(ops, sp, IS_UNEQUAL, SP_OF(top), other_frame);
    ops_land(ops, pop);
    if (CLIENT->popped)
        CLIENT->popped(ops, top, spare);
    ops_put(ops, OPS_SUBTRACT, top, op_constant(CLIENT->frame_bytes));
    ops_put(ops, OPS_MOVE, OP_THREAD_MEMBER(top_frame), top);
    ops_branch(ops, sp, IS_EQUAL, SP_OF(top), pop);

    ops_begin_cold(ops);
    ops_land(ops, other_frame);
    ops_call(ops, before_return, NULL, 0);
    ops_jump(ops, again);
    ops_end_cold(ops);
}

static bool changes_stack(const struct block_plan *plan)
{
    for (unsigned i = 0; i < plan->count; i++)
        if (plan->instructions[i].loads_sp)
            return true;
    return false;
}

void call_stack_leave_block(struct ops *ops, const struct block_plan *plan)
{
    enum flow flow = plan->instructions[plan->count - 1].flow;
    if (flow == FLOW_RETURN)
        pop_frames(ops);
    else if (flow == FLOW_INDIRECT_JUMP && changes_stack(plan))
        ops_call(ops, before_jump, NULL, 0);
}
