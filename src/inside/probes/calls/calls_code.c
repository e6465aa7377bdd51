#include "probes/calls/calls_code.h"

#include "engine/code/ops.h"
#include "engine/engine.h"
#include "probes/calls/calls_collection.h"
#include "probes/calls/calls_extras.h"
#include "probes/calls/calls_file.h"
#include "probes/calls/calls_modules.h"
#include "probes/calls/calls_stack.h"
#include "probes/common.h"
#include "probes/simulation/simulation.h"
#include "probes/simulation/timing.h"

#define STATE(member) OP_OWN_MEMBER(struct calls_thread, member)
#define EDGE(reg, member) op_in_thread(OP_MEMBER(reg, struct cost_edge, member))
#define FRAME(reg, member) OP_MEMBER(reg, struct calls_frame, member)

_Static_assert((int)BLOCK_INSTRUCTIONS_MAX <= COST_BLOCK_INSTRUCTIONS, "a record holds a block");

/* A block's note is one of these, or NOTE_RECORDS plus the number of its record. */
enum {
    NOTE_NO_ROOM,
    NOTE_STUB_FOR_CALLER,
    NOTE_RECORDS
};

/** The block that is being translated. */
static struct {
    const struct engine_module *module;
    enum stub_kind stub;
    bool is_repeat;
} block;

static struct cost_record record_of(enum cost_kind kind, const struct instruction *first,
                                    unsigned count)
{
    struct cost_record record = {probe_frame(block.module, first->address), 0, kind, count, {0}};
    for (unsigned i = 0; kind == COST_BLOCK && i < count; i++)
        record.lengths[i / 2] |= first[i].length << (i % 2 * 4);
    for (unsigned i = 0; kind == COST_BLOCK && calls_simulation.parts && i < count; i++)
        record.lengths[(COST_SIMULATED_INSTRUCTIONS + i) / 2] |= simulation_uses(&first[i])
                                                                 << (i % 2 * 4);
    return record;
}

/* A function must have one record. Other code may have several, but not one for each translation.
 */
static uint32_t number_of(struct cost_record record)
{
    return block.is_repeat || record.kind == COST_FUNCTION ? calls_file_intern(&record)
                                                           : calls_file_add(&record);
}

static uint32_t slot_of(enum cost_kind kind, const struct instruction *instruction)
{
    return calls_file_slot(number_of(record_of(kind, instruction, 1)));
}

/* The first @count instructions of a block are counted as a block of their own. */
static uint32_t slot_of_start(uint64_t note, unsigned count)
{
    if (note < NOTE_RECORDS)
        return COST_NO_EDGE;
    struct cost_record record = calls_file->records[note - NOTE_RECORDS];
    if (count == record.count)
        return record.slot;
    for (; record.count > count; record.count--)
        record.lengths[(record.count - 1) / 2] &= record.count % 2 ? 0 : 15;
    return calls_file_slot(calls_file_intern(&record));
}

const struct cost_record *calls_record_of_note(uint64_t note)
{
    return note < NOTE_RECORDS ? NULL : &calls_file->records[note - NOTE_RECORDS];
}

struct op_label calls_skip_unless_collecting(struct ops *ops)
{
    struct op_label skip = ops_label(ops);
    if (calls_are_limited)
        ops_branch(ops, STATE(is_collecting), IS_EQUAL, op_constant(false), skip);
    return skip;
}

static void count_one(struct ops *ops, struct op_value counter)
{
    struct op_label skip = calls_skip_unless_collecting(ops);
    ops_put(ops, OPS_ADD, counter, op_constant(1));
    ops_land(ops, skip);
}

void calls_ran(struct ops *ops, uint64_t note, unsigned count)
{
    struct op_label skip = calls_skip_unless_collecting(ops);
    if (note == NOTE_STUB_FOR_CALLER) {
        struct op_value site = ops_register(ops);
        ops_put(ops, OPS_MOVE, site, STATE(site));
        ops_put(ops, OPS_ADD, EDGE(site, stub_instructions), op_constant(count));
    } else {
        ops_put(ops, OPS_ADD, op_own(slot_of_start(note, count)), op_constant(1));
    }
    ops_put(ops, OPS_ADD, op_counter(), op_constant(count));
    ops_land(ops, skip);
}

void calls_abandoned(struct engine_thread *thread, struct abandonment how)
{
    if (how.note < NOTE_RECORDS || (calls_are_limited && !calls_thread(thread)->is_collecting))
        return;
    engine_lock();
    if (how.counted)
        --*(uint64_t *)calls_slot(thread, slot_of_start(how.note, how.counted));
    if (how.done)
        ++*(uint64_t *)calls_slot(thread, slot_of_start(how.note, how.done));
    ((struct cost_area *)thread_probe_area(thread))->clock += how.done - how.counted;
    engine_unlock();
}

static void find_edge(struct engine_thread *thread, const void *function)
{
    struct calls_thread *state = calls_thread(thread);
    state->edge = calls_find_edge(thread, state->site, *(const uint32_t *)function);
}

void calls_look_up_edge(struct ops *ops, struct op_value edge, struct op_value work,
                        uint32_t function)
{
    struct op_label found = ops_label(ops), other_callee = ops_label(ops), unknown = ops_label(ops);
    ops_put(ops, OPS_MOVE, edge, STATE(site));
    ops_branch(ops, EDGE(edge, callee), IS_UNEQUAL, op_constant(function), other_callee);
    ops_land(ops, found);

    ops_begin_cold(ops);
    ops_land(ops, other_callee);
    ops_put(ops, OPS_MOVE, work, edge);
    ops_put(ops, OPS_ADDRESS, edge, op_at(work, calls_bucket_offset(function)));
    ops_put(ops, OPS_MOVE, edge, op_sized(edge, 2));
    ops_put(ops, OPS_MOVE, edge, op_indexed(OP_OWN_MEMBER(struct cost_area, buckets[0]), edge, 2));
    ops_branch(ops, work, IS_UNEQUAL, EDGE(edge, site), unknown);
    ops_branch(ops, EDGE(edge, callee), IS_EQUAL, op_constant(function), found);
    ops_land(ops, unknown);
    ops_call(ops, find_edge, &function, sizeof function);
    ops_put(ops, OPS_MOVE, edge, STATE(edge));
    ops_jump(ops, found);
    ops_end_cold(ops);
}

/* Goes on at @push with the new frame in @top. But a recursive tail call needs no frame, so that a
 * loop of them does not fill the stack, and goes on at @done. Only recursive calls check for room,
 * since there cannot be more of the others than functions. */
static void enter_recursively(struct ops *ops, struct op_value edge, struct op_value top,
                              struct op_label push, struct op_label done)
{
    struct op_label again = ops_label(ops);
    count_one(ops, EDGE(edge, recursive_calls));
    call_stack_load_top(ops, top);
    ops_branch(ops, op_program_register(RSP), IS_EQUAL, FRAME(top, common.sp), done);
    ops_put(ops, OPS_ADD, edge, op_constant(offsetof(struct cost_edge, unused)));
    ops_land(ops, again);
    call_stack_load_next(ops, top);
    ops_put(ops, OPS_MOVE, FRAME(top, edge), op_constant(COST_NO_EDGE));
    ops_put(ops, OPS_MOVE, FRAME(top, active), edge);
    call_stack_check_room(ops, top, push);
    ops_jump(ops, again);
}

static void enter_function(struct ops *ops, const struct instruction *first)
{
    uint32_t function = slot_of(COST_FUNCTION, first);
    if (function == COST_NO_EDGE || calls_collection.omits_calls)
        return;
    calls_collection_entered(ops, probe_frame(block.module, first->address), function);
    struct op_value edge = ops_register(ops), top = ops_register(ops);
    struct op_value is_active = op_sized(op_own(function), 1);
    struct op_label recursion = ops_label(ops), push = ops_label(ops), done = ops_label(ops);
    calls_look_up_edge(ops, edge, top, function);
    count_one(ops, EDGE(edge, calls));
    ops_branch(ops, is_active, IS_UNEQUAL, op_constant(false), recursion);
    ops_put(ops, OPS_MOVE, is_active, op_constant(true));
    ops_put(ops, OPS_SUBTRACT, EDGE(edge, inclusive), op_counter());
    if (calls_simulation.parts)
        timing_add_start(ops, edge, top);
    call_stack_load_next(ops, top);
    ops_put(ops, OPS_MOVE, FRAME(top, edge), edge);
    ops_put(ops, OPS_MOVE, FRAME(top, active), op_constant(function));
    ops_land(ops, push);
    call_stack_push(ops, top);
    ops_land(ops, done);

    ops_begin_cold(ops);
    ops_land(ops, recursion);
    enter_recursively(ops, edge, top, push, done);
    ops_end_cold(ops);
}

void calls_frame_popped(struct ops *ops, struct op_value frame, struct op_value slot)
{
    ops_put(ops, OPS_MOVE, slot, FRAME(frame, active));
    calls_collection_popped(ops, slot);
    ops_put(ops, OPS_MOVE, op_sized(op_in_thread(op_at(slot, 0)), 1), op_constant(false));
    ops_put(ops, OPS_MOVE, slot, FRAME(frame, edge));
    ops_put(ops, OPS_ADD, EDGE(slot, inclusive), op_counter());
    if (calls_simulation.parts) {
        timing_add_stop(ops, slot, frame);
        call_stack_load_top(ops, frame);
    }
}

/* A stub leaves the site as its caller set it, so the call graph goes straight to the function. */
static void leave_block(struct ops *ops, const struct block_plan *plan)
{
    const struct instruction *last = &plan->instructions[plan->count - 1];
    if (!block.stub && last->flow != FLOW_RETURN && (plan->jump_is_call || last->flow >= FLOW_CALL))
        ops_put(ops, OPS_MOVE, STATE(site), op_constant(slot_of(COST_SITE, last)));
    call_stack_leave_block(ops, plan);
}

/* A side exit cannot be a call, so the block ends at a branch that is one. */
static void find_tail_call(struct block_plan *plan)
{
    plan->jump_is_call = block.stub;
    for (unsigned i = 0; i < plan->count; i++) {
        const struct instruction *jump = &plan->instructions[i];
        if ((jump->flow == FLOW_JUMP || jump->flow == FLOW_BRANCH) &&
            (block.stub || calls_jump_is_call(block.module, jump->address, jump->target))) {
            plan->jump_is_call = true;
            block_plan_cut(plan, i + 1);
        }
    }
}

void calls_begin_block(struct ops *ops, struct block_plan *plan)
{
    block.module = modules_find(plan->address);
    block.stub = calls_stub_at(block.module, plan->address);
    block.is_repeat = plan->is_repeat;
    calls_extras_cut_block(plan);
    find_tail_call(plan);
    plan->note = NOTE_STUB_FOR_CALLER;
    if (block.stub != STUB_FOR_CALLER) {
        uint32_t number = number_of(record_of(COST_BLOCK, plan->instructions, plan->count));
        plan->note = number == NO_INDEX ? NOTE_NO_ROOM : NOTE_RECORDS + number;
    }
    calls_extras_begin_block(ops, plan, slot_of_start(plan->note, plan->count));
    if (plan->is_entry && !block.stub)
        enter_function(ops, &plan->instructions[0]);
}

void calls_before_instruction(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    if (unlikely(calls_collection.extras))
        calls_extras_before_instruction(ops, plan, index);
    if (instruction->repeat)
        ops_put(ops, OPS_MOVE, STATE(repeat_count), op_program_register(RCX));
    if (index == plan->count - 1 && instruction->flow != FLOW_NEXT && !calls_collection.omits_calls)
        leave_block(ops, plan);
}

/** A cmps or scas with a prefix. */
struct comparison {
    uint32_t slot;
    bool ends_if_same, is_narrow;
};

static void count_comparison(struct engine_thread *thread, const void *data)
{
    const struct comparison *comparison = data;
    uint64_t count = calls_thread(thread)->repeat_count - thread->registers[RCX];
    count = comparison->is_narrow ? (uint32_t)count : count;
    if (!count || (calls_are_limited && !calls_thread(thread)->is_collecting))
        return;
    if (comparison->ends_if_same == ((thread->rflags & FLAG_ZERO) != 0))
        count--;
    *(uint64_t *)calls_slot(thread, comparison->slot) += count;
    ((struct cost_area *)thread_probe_area(thread))->clock += count;
}

/* A rep counts once for each element, and once more if it is rcx that ends it. The block has
 * counted it once already. */
void calls_after_instruction(struct ops *ops, const struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    if (likely(!instruction->repeat))
        return;
    uint32_t slot = slot_of(COST_BLOCK, instruction);
    if (instruction->repeat != REPEAT_ALWAYS) {
        struct comparison comparison = {slot, instruction->repeat == REPEAT_UNTIL_SAME,
                                        instruction->is_narrow};
        ops_call(ops, count_comparison, &comparison, sizeof comparison);
        return;
    }
    struct op_value count = ops_register(ops);
    struct op_label skip = calls_skip_unless_collecting(ops);
    ops_put(ops, OPS_MOVE, count, op_sized(STATE(repeat_count), instruction->is_narrow ? 4 : 8));
    ops_put(ops, OPS_ADD, op_own(slot), count);
    ops_put(ops, OPS_ADD, op_counter(), count);
    ops_land(ops, skip);
}
