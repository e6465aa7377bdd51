#include "probes/calls/calls_stack.h"

#include "engine/engine.h"
#include "ledger/writer/private_memory.h"
#include "probes/calls/calls_file.h"

enum {
    /* Only recursive calls check the limit. There cannot be more of the others than functions. */
    FRAMES_BEYOND_LIMIT = 1 << 20,
    ASIDE_MAX = 1 << 20,
    OTHER_STACK_SEARCH = 256,
    COLLECTING_SLOT = offsetof(struct calls_thread, is_collecting),
    /* The words that .plt pushes for the loader's resolver, which drops them before it jumps on. */
    RESOLVER_BYTES = 16,
};

/** A call as slots that hold in any area. With no function, it is a frame that starts collecting,
 *  or with no site either, one that does nothing. */
struct call {
    uint32_t site, function;
};

/** Frames that were put aside together are one segment. */
struct aside_frame {
    uint64_t sp;
    struct call call;
    uint32_t below, segment;
};

static struct cost_edge *edge_at(struct engine_thread *thread, uint32_t slot)
{
    return calls_slot(thread, slot);
}

static struct call_frame *bottom_of(struct engine_thread *thread)
{
    return calls_slot(thread, COST_AREA_BYTES);
}

static uint64_t clock_of(struct engine_thread *thread)
{
    const struct cost_area *area = thread_probe_area(thread);
    uint64_t sum = 0;
    for (unsigned lane = 0; lane < COST_CLOCK_LANES; lane++)
        sum += area->clocks[lane];
    return sum;
}

static uint32_t add_extra_edge(struct engine_thread *thread, uint32_t site, uint32_t function)
{
    struct cost_area *area = thread_probe_area(thread);
    if (area->extra_edge_count >= COST_EXTRA_EDGES_MAX) {
        calls_file_overflow();
        return 0;
    }
    uint32_t slot = COST_SLOTS_END + area->extra_edge_count * sizeof(struct cost_edge);
    *edge_at(thread, slot) = (struct cost_edge){.site = site, .callee = function};
    area->extra_edge_count++;
    return slot;
}

/* Translated code looks only at the first edge of a bucket, so the one found moves there. */
uint32_t calls_find_edge(struct engine_thread *thread, uint32_t site, uint32_t function)
{
    struct cost_edge *first = edge_at(thread, site);
    if (!first->callee || first->callee == function) {
        first->site = site;
        first->callee = function;
        return site;
    }
    struct cost_area *area = thread_probe_area(thread);
    uint32_t *bucket = &area->buckets[(uint16_t)(site + calls_bucket_offset(function))];
    uint32_t *link = bucket;
    while (*link &&
           (edge_at(thread, *link)->site != site || edge_at(thread, *link)->callee != function))
        link = &edge_at(thread, *link)->next;
    uint32_t slot = *link ? *link : add_extra_edge(thread, site, function);
    if (!slot)
        return COST_NO_EDGE;
    *link = edge_at(thread, slot)->next;
    edge_at(thread, slot)->next = *bucket;
    return *bucket = slot;
}

/* The frame of a recursive call names its edge by the edge's `unused` byte. */
static struct call call_of(struct engine_thread *thread, const struct call_frame *frame)
{
    if (frame->active == COLLECTING_SLOT)
        return (struct call){COST_NO_EDGE, 0};
    uint32_t slot = frame->edge != COST_NO_EDGE
                        ? frame->edge
                        : frame->active - offsetof(struct cost_edge, unused);
    if (slot == COST_NO_EDGE)
        return (struct call){0};
    return (struct call){edge_at(thread, slot)->site, edge_at(thread, slot)->callee};
}

static void open_frame(struct engine_thread *thread, uint64_t sp, struct call call)
{
    struct calls_thread *state = calls_thread(thread);
    uint32_t edge =
        call.function ? calls_find_edge(thread, call.site, call.function) : COST_NO_EDGE;
    struct call_frame frame = {sp, COST_NO_EDGE, edge + offsetof(struct cost_edge, unused)};
    uint32_t active = call.function ? call.function : COLLECTING_SLOT;
    bool *is_active = calls_slot(thread, active);
    if (call.site && !*is_active) {
        *is_active = true;
        edge_at(thread, edge)->inclusive -= clock_of(thread);
        frame = (struct call_frame){sp, edge, active};
    }
    *++state->top = frame;
}

static void close_frame(struct engine_thread *thread)
{
    const struct call_frame *frame = calls_thread(thread)->top--;
    edge_at(thread, frame->edge)->inclusive += clock_of(thread);
    *(bool *)calls_slot(thread, frame->active) = false;
}

void calls_stack_reset(struct engine_thread *thread)
{
    struct calls_thread *state = calls_thread(thread);
    state->top = bottom_of(thread);
    state->top->sp = UINT64_MAX;
    state->limit = state->top + CALLS_FRAMES_MAX - FRAMES_BEYOND_LIMIT;
    state->site = COST_ROOT_SITE;
    private_map_clear(&state->aside_by_sp);
    state->aside_count = 0;
}

void calls_stack_close_all(struct engine_thread *thread)
{
    while (calls_thread(thread)->top > bottom_of(thread))
        close_frame(thread);
}

void calls_stack_detach(struct engine_thread *thread)
{
    for (struct call_frame *frame = calls_thread(thread)->top; frame > bottom_of(thread); frame--) {
        struct call call = call_of(thread, frame);
        *frame = (struct call_frame){frame->sp, call.site, call.function};
        if (call.site && !call.function)
            calls_thread(thread)->is_collecting = false;
    }
}

void calls_stack_attach(struct engine_thread *thread)
{
    struct calls_thread *state = calls_thread(thread);
    const struct call_frame *top = state->top;
    for (state->top = bottom_of(thread); state->top < top;)
        open_frame(thread, state->top[1].sp,
                   (struct call){state->top[1].edge, state->top[1].active});
}

/* There is one place for each address and each @rank among the tail calls there. */
static uint32_t aside_place(struct calls_thread *state, uint64_t sp, uint32_t rank)
{
    uint32_t index = map_find(&state->aside_by_sp, sp, rank);
    if (index != NO_INDEX)
        return index;
    if (!state->aside)
        state->aside = engine_allocate(ASIDE_MAX * sizeof *state->aside);
    if (state->aside_count == ASIDE_MAX) {
        private_map_clear(&state->aside_by_sp);
        state->aside_count = 0;
    }
    engine_map_set(&state->aside_by_sp, sp, rank, state->aside_count);
    return state->aside_count++;
}

static void put_aside_above(struct engine_thread *thread, const struct call_frame *kept)
{
    struct calls_thread *state = calls_thread(thread);
    uint32_t segment = ++state->last_segment | 1U << 31;
    struct aside_frame *above = NULL;
    for (uint32_t rank = 0; state->top > kept; close_frame(thread)) {
        uint64_t sp = state->top->sp;
        rank = above && above->sp == sp ? rank + 1 : 0;
        uint32_t index = aside_place(state, sp, rank);
        if (above)
            above->below = index;
        above = &state->aside[index];
        *above = (struct aside_frame){sp, call_of(thread, state->top), NO_INDEX, segment};
    }
}

/* Opens the frame that was put aside at @sp, and those below it. They go on top of the present
 * ones, so a coroutine's work counts for whoever resumed it. */
static bool take_back(struct engine_thread *thread, uint64_t sp)
{
    struct calls_thread *state = calls_thread(thread);
    uint32_t index = map_find(&state->aside_by_sp, sp, 0), above = NO_INDEX;
    uint32_t segment = index == NO_INDEX ? 0 : state->aside[index].segment;
    while (segment && index != NO_INDEX && state->aside[index].segment == segment) {
        struct aside_frame *frame = &state->aside[index];
        uint32_t below = frame->below;
        *frame = (struct aside_frame){frame->sp, frame->call, .below = above};
        above = index;
        index = below;
    }
    for (index = above; index != NO_INDEX; index = state->aside[index].below) {
        if (state->top >= state->limit)
            calls_stack_make_room(thread, NULL);
        open_frame(thread, state->aside[index].sp, state->aside[index].call);
    }
    return above != NO_INDEX && state->top->sp == sp;
}

/* The innermost frame that is still on the stack if that is at @sp. It is the bottom one if the
 * program has moved to a stack above all of them. */
static struct call_frame *first_above(struct engine_thread *thread, uint64_t sp)
{
    struct call_frame *frame = calls_thread(thread)->top;
    while (frame->sp < sp)
        frame--;
    return frame;
}

/* Makes the frame whose return address is at @sp the top one. False if there is none. */
static bool return_to(struct engine_thread *thread, uint64_t sp)
{
    const struct call_frame *frame = first_above(thread, sp);
    for (unsigned i = 0; i < OTHER_STACK_SEARCH && frame > bottom_of(thread); i++, frame--) {
        if (frame->sp == sp) {
            put_aside_above(thread, frame);
            return true;
        }
    }
    return take_back(thread, sp);
}

static void unwind_to(struct engine_thread *thread, uint64_t sp)
{
    const struct call_frame *frame = first_above(thread, sp);
    if (frame > bottom_of(thread))
        put_aside_above(thread, frame);
}

void calls_stack_before_return(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    uint64_t sp = thread->registers[RSP];
    if (return_to(thread, sp))
        return;
    unwind_to(thread, sp);
    open_frame(thread, sp, (struct call){0});
}

void calls_stack_before_jump(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    struct calls_thread *state = calls_thread(thread);
    uint64_t sp = thread->registers[RSP];
    if (state->top->sp == sp - RESOLVER_BYTES && call_of(thread, state->top).function) {
        state->site = call_of(thread, state->top).site;
        close_frame(thread);
    }
    if (state->top->sp != sp && return_to(thread, sp - 8)) {
        while (state->top->sp == sp - 8)
            close_frame(thread);
    } else {
        unwind_to(thread, sp);
    }
}

void calls_stack_make_room(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    struct calls_thread *state = calls_thread(thread);
    struct call_frame *kept = bottom_of(thread);
    for (const struct call_frame *frame = kept + 1; frame <= state->top; frame++)
        if (frame->edge != COST_NO_EDGE || frame->active == COLLECTING_SLOT)
            *++kept = *frame;
    state->top = kept;
}

void calls_stack_start_collecting(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    if (!calls_thread(thread)->is_collecting)
        open_frame(thread, thread->registers[RSP], (struct call){COST_NO_EDGE, 0});
}
