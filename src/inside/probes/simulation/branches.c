#include "probes/simulation/branches.h"

#include <string.h>

#include "probes/calls/calls_code.h"
#include "probes/simulation/translation.h"

/* The area's `history` has the outcomes in its upper 7 bits, so that the oldest falls out of the
 * byte by itself. Two addresses share 256 counters, and the lowest bit tells them apart. */
enum {
    LATEST_TAKEN = 2,
    SURELY_TAKEN = 3,
    /* By then the history is all of one outcome, and its counter has reached the end. */
    STEPS_TO_SETTLE = 7 + SURELY_TAKEN,
};

static unsigned first_counter(uint64_t address)
{
    return address % BRANCH_ADDRESSES / 2 * 2 * BRANCH_HISTORIES + address % 2;
}

/* Most counters are at the end that the branch agrees with, and then nothing changes. */
static void add_branch(struct ops *ops, uint64_t frame, bool is_taken, struct op_value history,
                       struct op_value missed)
{
    /* A module is loaded at a multiple of a page, so a frame has the low bits of the address. */
    struct op_value counter = OP_CORE(counters[0]);
    counter.number += first_counter(frame);
    counter.base = history.base;
    struct op_label unsure = ops_label(ops), done = ops_label(ops);
    ops_branch(ops, counter, IS_UNEQUAL, op_constant(is_taken ? SURELY_TAKEN : 0), unsure);
    ops_land(ops, done);
    ops_put(ops, OPS_ADD, op_sized(history, 1), history);

    ops_begin_cold(ops);
    ops_land(ops, unsure);
    ops_put(ops, OPS_MOVE, missed, counter);
    ops_put(ops, OPS_ADD, counter, op_constant(is_taken ? 1 : -1));
    ops_put(ops, OPS_SHIFT_RIGHT, op_sized(missed, 4), op_constant(1));
    if (is_taken)
        ops_put(ops, OPS_FLIP_BIT, op_sized(missed, 4), op_constant(0));
    if (calls_are_limited)
        ops_put(ops, OPS_AND, missed, OP_OWN_MEMBER(struct calls_thread, is_collecting));
    ops_put(ops, OPS_ADD, op_own(translation_tally_at(frame, EVENT_BC) + sizeof(uint64_t)), missed);
    _Static_assert(PACKED_SHIFT_OF(PACKED_BCM) == 0, "it is added as it is");
    ops_put(ops, OPS_ADD, op_recent(PACKED_WORD_OF(PACKED_BCM)), missed);
    ops_jump(ops, done);
    ops_end_cold(ops);
}

void branches_add_conditional(struct ops *ops, const struct cost_record *block, unsigned count,
                              bool is_taken)
{
    struct op_value history = ops_register(ops), spare = ops_register(ops);
    struct op_value saved = OP_OWN_MEMBER(struct cost_area, history);
    ops_put(ops, OPS_MOVE, history, saved);
    uint64_t frame = block->frame;
    for (unsigned i = 0; i < count; frame += cost_record_length(block, i++))
        if (cost_record_uses(block, i) & USES_CONDITION)
            add_branch(ops, frame, is_taken && i + 1 == count, history, spare);
    if (is_taken)
        ops_put(ops, OPS_ADD, op_sized(history, 4), op_constant(LATEST_TAKEN));
    ops_put(ops, OPS_MOVE, saved, history);
    ops_finish(ops);
}

void branches_add_indirect(struct ops *ops, unsigned index)
{
    const struct instruction *jump = &simulated_block.plan->instructions[index];
    struct op_value target = ops_register(ops), expected = OP_CORE(targets[0]);
    struct op_label other = ops_label(ops), done = ops_label(ops);
    expected.number += jump->address % BRANCH_TARGETS * sizeof(uint64_t);
    if (jump->operand.is_register) {
        target = op_program_register(jump->operand.base);
    } else {
        translation_put_address(ops, target, jump->operand, ops_register(ops));
        ops_catch(ops, done);
        ops_put(ops, OPS_MOVE, target, op_at(target, 0));
    }
    ops_branch(ops, target, IS_UNEQUAL, expected, other);
    ops_land(ops, done);

    ops_begin_cold(ops);
    ops_land(ops, other);
    ops_put(ops, OPS_MOVE, expected, target);
    struct op_label skip = calls_skip_unless_collecting(ops);
    ops_put(ops, OPS_ADD, op_own(translation_tally(index, EVENT_BI) + sizeof(uint64_t)),
            op_constant(1));
    ops_put(ops, OPS_ADD, op_recent(PACKED_WORD_OF(PACKED_BIM)),
            op_constant(1 << PACKED_SHIFT_OF(PACKED_BIM)));
    ops_land(ops, skip);
    ops_jump(ops, done);
    ops_end_cold(ops);
    ops_finish(ops);
}

uint64_t branches_predict(struct engine_thread *thread, uint64_t address, bool is_taken,
                          uint64_t times)
{
    uint8_t *history = &area_of_thread(thread)->history;
    uint64_t missed = 0;
    for (uint64_t left = min_u64(times, STEPS_TO_SETTLE); left; left--) {
        uint8_t *counter = &core_of_thread(thread)->counters[first_counter(address) + *history];
        missed += *counter / 2 != is_taken;
        if (*counter != (is_taken ? SURELY_TAKEN : 0))
            *counter += is_taken ? 1 : -1;
        *history = 2 * *history + (is_taken ? LATEST_TAKEN : 0);
    }
    return missed;
}

void branches_reset(struct engine_thread *thread)
{
    struct simulated_core *core = core_of_thread(thread);
    memset(core->counters, 0, sizeof core->counters);
    memset(core->targets, 0, sizeof core->targets);
    area_of_thread(thread)->history = 0;
}
