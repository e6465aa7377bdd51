#include "probes/simulation/timing.h"

#include "probes/calls/calls_code.h"
#include "probes/calls/calls_collection.h"
#include "probes/simulation/core.h"

enum {
    /* Fewer events than this go to the packed counts, which have room for them. */
    FEW_EVENTS = PERIOD_WEIGHT / 8,
    /* The clock may not have counted the present block yet. */
    CLOCK_LAG = COST_BLOCK_INSTRUCTIONS,
};

static struct simulated_edge *edge_at(struct engine_thread *thread, uint32_t slot)
{
    return calls_slot(thread, slot);
}

/* Only calls that have begun in this period are new, and each of those took an instruction. That
 * keeps the search short in a deep recursion, whose frames have no edges. */
static void end_period(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    struct cost_area *area = area_of_thread(thread);
    uint64_t now = area->clock + core_of_thread(thread)->extra_time;
    struct simulated_counts running = cost_area_running(area);
    const struct calls_frame *frame = (const struct calls_frame *)thread->top_frame;
    for (uint64_t left = now + CLOCK_LAG - area->period_start;
         left && &frame->common > call_stack_bottom(thread); left--, frame--) {
        struct simulated_edge *edge = edge_at(thread, frame->edge);
        if (frame->edge == COST_NO_EDGE)
            continue;
        if (edge->is_old)
            break;
        packed_counts_add(&edge->recent, &area->recent);
        simulated_edge_unpack(edge, &area->running);
        simulated_counts_subtract(&edge->events, &running);
        edge->recent.words[0] = PACKED_DUE - PACKED_START;
        edge->is_old = true;
    }
    area->running = running;
    area->recent = (struct packed_counts){{PACKED_START}};
    area->period_start = now;
}

static void unpack_top_edge(struct engine_thread *thread, const void *unused)
{
    (void)unused;
    simulated_edge_unpack(edge_at(thread, ((const struct calls_frame *)thread->top_frame)->edge),
                          &area_of_thread(thread)->running);
}

void timing_start(struct engine_thread *thread, uint32_t edge)
{
    for (unsigned i = 0; i < PACKED_WORDS; i++)
        edge_at(thread, edge)->recent.words[i] -= area_of_thread(thread)->recent.words[i];
}

void timing_stop(struct engine_thread *thread, uint32_t edge)
{
    packed_counts_add(&edge_at(thread, edge)->recent, &area_of_thread(thread)->recent);
    simulated_edge_unpack(edge_at(thread, edge), &area_of_thread(thread)->running);
}

/* The word with the weight comes last, and so leaves its sign in the flags. */
static void combine(struct ops *ops, enum op_kind kind, struct op_value edge, struct op_value spare)
{
    for (unsigned i = PACKED_WORDS; i--;) {
        ops_put(ops, OPS_MOVE, spare, op_recent(i));
        size_t offset = offsetof(struct simulated_edge, recent) + i * sizeof(uint64_t);
        ops_put(ops, kind, op_in_thread(op_at(edge, (int64_t)offset)), spare);
    }
}

/* After an addition to a word with a weight: calls @function if that has become too much. */
static void call_if_due(struct ops *ops, callout_function *function, struct op_label done)
{
    struct op_label due = ops_label(ops);
    ops_jump_if_negative(ops, due);
    ops_land(ops, done);
    ops_begin_cold(ops);
    ops_land(ops, due);
    ops_call(ops, function, NULL, 0);
    ops_jump(ops, done);
    ops_end_cold(ops);
}

void timing_add_start(struct ops *ops, struct op_value edge, struct op_value spare)
{
    combine(ops, OPS_SUBTRACT, edge, spare);
}

void timing_add_stop(struct ops *ops, struct op_value edge, struct op_value spare)
{
    struct op_label done = ops_label(ops);
    ops_branch(ops, op_sized(edge, 4), IS_EQUAL, op_constant(COST_NO_EDGE), done);
    combine(ops, OPS_ADD, edge, spare);
    call_if_due(ops, unpack_top_edge, done);
}

void timing_add_references(struct ops *ops, const struct simulated_counts *uses)
{
    if (calls_collection.omits_calls)
        return;
    struct packed_counts packed = {0};
    for (enum cost_event event = EVENT_DR; event < EVENT_COUNT; event++)
        packed_counts_count(&packed, event, SIMULATED(*uses, event));
    struct op_value amount = ops_register(ops);
    struct op_label done = calls_skip_unless_collecting(ops);
    ops_put(ops, OPS_MOVE, amount, op_constant((int64_t)packed.words[0]));
    ops_put(ops, OPS_ADD, op_recent(0), amount);
    call_if_due(ops, end_period, done);
    ops_finish(ops);
}

/* Once the period has ended, every open call takes its events from `running`. */
void timing_count(struct engine_thread *thread, enum cost_event event, int64_t count)
{
    struct cost_area *area = area_of_thread(thread);
    if (calls_collection.omits_calls)
        return;
    bool is_few = count >= 0 && count < FEW_EVENTS;
    if (is_few)
        packed_counts_count(&area->recent, event, count);
    if (!is_few || (area->recent.words[0] & PACKED_DUE))
        end_period(thread, NULL);
    if (!is_few)
        SIMULATED(area->running, event) += count;
}
