#include "probes/simulation/translation.h"

#include "probes/calls/calls_file.h"

struct simulated_block simulated_block;

static struct cost_record tally_record(uint64_t frame, enum cost_event event)
{
    return (struct cost_record){frame, .kind = COST_EVENTS, .count = 1, .lengths = {event}};
}

uint32_t translation_tally_at(uint64_t frame, enum cost_event event)
{
    struct cost_record record = tally_record(frame, event);
    return calls_file_slot(calls_file_intern(&record));
}

uint32_t translation_tally(unsigned index, enum cost_event event)
{
    const struct block_plan *plan = simulated_block.plan;
    uint64_t frame = simulated_block.frame + (plan->instructions[index].address - plan->address);
    if (plan->is_repeat)
        return translation_tally_at(frame, event);
    struct cost_record record = tally_record(frame, event);
    return calls_file_slot(calls_file_add(&record));
}

int translation_tick(unsigned index)
{
    return (int)index - (simulated_block.is_counted ? (int)simulated_block.plan->count : 0);
}

void translation_put_time(struct ops *ops, struct op_value to, int tick, struct op_value spare)
{
    if (!tick && !calls_are_limited) {
        ops_put(ops, OPS_MOVE, to, op_counter());
        return;
    }
    ops_put(ops, OPS_ADDRESS, spare, op_counter_plus(tick));
    if (calls_are_limited)
        ops_put(ops, OPS_ADD, spare, OP_CORE(extra_time));
    ops_put(ops, OPS_MOVE, to, spare);
}

void translation_put_address(struct ops *ops, struct op_value to, struct operand_place place,
                             struct op_value spare)
{
    ops_put(ops, OPS_ADDRESS, to, op_place(place));
    if (place.segment == SEGMENT_FS) {
        ops_read_fs_base(ops, spare);
        ops_put(ops, OPS_ADD, to, spare);
    } else if (place.segment == SEGMENT_GS) {
        ops_put(ops, OPS_ADD, to, OP_THREAD_MEMBER(gs_base));
    }
}
