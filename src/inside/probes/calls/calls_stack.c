#include "probes/calls/calls_stack.h"

#include "probes/calls/calls_code.h"
#include "probes/calls/calls_collection.h"
#include "probes/calls/calls_file.h"
#include "probes/simulation/timing.h"

static struct cost_edge *edge_at(struct engine_thread *thread, uint32_t slot)
{
    return calls_slot(thread, slot);
}

static uint64_t clock_of(struct engine_thread *thread)
{
    return ((const struct cost_area *)thread_probe_area(thread))->clock;
}

/* While a call lasts, its edge has less than it should by all that the thread has counted. */
static void start_timing(struct engine_thread *thread, uint32_t edge)
{
    edge_at(thread, edge)->inclusive -= clock_of(thread);
    if (calls_simulation.parts)
        timing_start(thread, edge);
}

static void stop_timing(struct engine_thread *thread, uint32_t edge)
{
    edge_at(thread, edge)->inclusive += clock_of(thread);
    if (calls_simulation.parts)
        timing_stop(thread, edge);
}

static uint32_t add_extra_edge(struct engine_thread *thread, uint32_t site, uint32_t function)
{
    struct cost_area *area = thread_probe_area(thread);
    if (area->extra_edge_count >= cost_extra_edges_max(calls_geometry)) {
        calls_file_overflow();
        return 0;
    }
    uint32_t slot = calls_geometry.slots_end + area->extra_edge_count * calls_geometry.edge_bytes;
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
static struct call call_of(struct engine_thread *thread, const struct calls_frame *frame)
{
    uint32_t slot = frame->edge != COST_NO_EDGE
                        ? frame->edge
                        : frame->active - offsetof(struct cost_edge, unused);
    if (slot == COST_NO_EDGE)
        return (struct call){0};
    return (struct call){edge_at(thread, slot)->site, edge_at(thread, slot)->callee};
}

static void open_frame(struct engine_thread *thread, struct call_frame *common)
{
    struct calls_frame *frame = (struct calls_frame *)common;
    struct call call = frame->call;
    /* A period's end looks at a frame for each instruction of the period, and this took none. */
    ((struct cost_area *)thread_probe_area(thread))->period_start--;
    if (calls_call_is_trigger(call)) {
        calls_collection_open(thread, frame);
        return;
    }
    uint32_t edge =
        call.function ? calls_find_edge(thread, call.site, call.function) : COST_NO_EDGE;
    bool *is_active = calls_slot(thread, call.function);
    if (call.function && !*is_active) {
        *is_active = true;
        start_timing(thread, edge);
        frame->edge = edge;
        frame->active = call.function;
    } else {
        frame->edge = COST_NO_EDGE;
        frame->active = edge + offsetof(struct cost_edge, unused);
    }
}

static void close_frame(struct engine_thread *thread, struct call_frame *common, bool hands_over)
{
    struct calls_frame *frame = (struct calls_frame *)common;
    if (calls_frame_is_trigger(frame)) {
        calls_collection_close(thread, frame);
        return;
    }
    stop_timing(thread, frame->edge);
    *(bool *)calls_slot(thread, frame->active) = false;
    frame->call = call_of(thread, frame);
    if (hands_over && frame->call.function)
        calls_thread(thread)->site = frame->call.site;
}

/* The frames of recursive calls count nothing. */
static bool counts(const struct call_frame *common)
{
    const struct calls_frame *frame = (const struct calls_frame *)common;
    return frame->edge != COST_NO_EDGE || calls_frame_is_trigger(frame);
}

const struct call_stack_client calls_stack_client = {.frame_bytes = sizeof(struct calls_frame),
                                                     .popped = calls_frame_popped,
                                                     .closed = close_frame,
                                                     .opened = open_frame,
                                                     .is_needed = counts};

static struct calls_frame *outermost_of(const struct engine_thread *thread)
{
    return (struct calls_frame *)call_stack_bottom(thread) + 1;
}

void calls_stack_detach(struct engine_thread *thread)
{
    for (struct calls_frame *frame = outermost_of(thread); &frame->common <= thread->top_frame;
         frame++) {
        if (calls_frame_is_trigger(frame))
            calls_collection_suspend(thread, frame);
        else
            frame->call = call_of(thread, frame);
    }
}

void calls_stack_attach(struct engine_thread *thread)
{
    for (struct calls_frame *frame = outermost_of(thread); &frame->common <= thread->top_frame;
         frame++)
        open_frame(thread, &frame->common);
}
