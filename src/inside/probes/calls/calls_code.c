#include "probes/calls/calls_code.h"

#include "engine/engine.h"
#include "probes/calls/calls_file.h"
#include "probes/calls/calls_modules.h"
#include "probes/calls/calls_stack.h"
#include "probes/common.h"

#define STATE(field) in_probe_area(NO_REGISTER, offsetof(struct calls_thread, field))
#define EDGE(reg, field) in_probe_area(reg, offsetof(struct cost_edge, field))
#define FRAME(reg, above, field) \
    at(reg, (above) * (int)sizeof(struct call_frame) + (int)offsetof(struct call_frame, field))

_Static_assert((int)BLOCK_INSTRUCTIONS_MAX <= COST_BLOCK_INSTRUCTIONS, "a record holds a block");

/** The block that is being translated. */
static struct {
    const struct engine_module *module;
    enum stub_kind stub;
    bool is_repeat;
    uint32_t slot;
    unsigned counted_at; /* the instruction that its counter comes before */
    unsigned lane;
} block;

static struct operand_place at_slot(uint32_t slot)
{
    return in_probe_area(NO_REGISTER, (int32_t)slot);
}

static struct operand_place clock_lane(unsigned lane)
{
    return at_slot(offsetof(struct cost_area, clocks) + lane * sizeof(uint64_t));
}

static void load_clock(struct emitter *code, enum reg reg)
{
    for (unsigned lane = 0; lane < COST_CLOCK_LANES; lane++)
        emit(code, (lane ? OP_ADD : OP_LOAD) | WIDE, reg, clock_lane(lane));
}

static struct cost_record record_of(enum cost_kind kind, const struct instruction *first,
                                    unsigned count)
{
    struct cost_record record = {probe_frame(block.module, first->address), 0, kind, count, {0}};
    for (unsigned i = 0; kind == COST_BLOCK && i < count; i++)
        record.lengths[i / 2] |= first[i].length << (i % 2 * 4);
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

/* What comes between these two runs only while the thread collects. It needs the flags. */
static struct code_point begin_counting(struct emitter *code)
{
    if (!calls_are_limited)
        return (struct code_point){0};
    emit_immediate(code, OP_CMP_BYTE, STATE(is_collecting), 0);
    return emit_jump(code, IF_EQUAL);
}

static void end_counting(struct emitter *code, struct code_point skip)
{
    if (skip.address)
        emit_land(code, skip);
}

static void count_one(struct emitter *code, struct operand_place counter)
{
    struct code_point skip = begin_counting(code);
    emit_unary(code, OP_INC | WIDE, counter);
    end_counting(code, skip);
}

static void add_without_flags(struct emitter *code, struct operand_place counter, int32_t amount)
{
    emit(code, OP_LOAD | WIDE, RAX, counter);
    emit(code, OP_LEA | WIDE, RAX, at(RAX, amount));
    emit(code, OP_STORE | WIDE, RAX, counter);
}

static void count_block(struct emitter *code, const struct block_plan *plan, unsigned index)
{
    const struct instruction *next = &plan->instructions[index];
    struct operand_place counter =
        block.stub == STUB_FOR_CALLER ? EDGE(RCX, stub_instructions) : at_slot(block.slot);
    int32_t amount = block.stub == STUB_FOR_CALLER ? (int32_t)plan->count : 1;
    if (block.stub == STUB_FOR_CALLER) {
        emit_borrow(code, RCX);
        emit(code, OP_LOAD, RCX, STATE(site));
    }
    if (!next->flags_are_dead && !code->flags_saved) {
        emit_borrow(code, RAX);
        if (next->flow != FLOW_RETURN && !calls_are_limited) {
            add_without_flags(code, counter, amount);
            add_without_flags(code, clock_lane(block.lane), (int32_t)plan->count);
            return;
        }
        emit_borrow_flags(code);
    }
    struct code_point skip = begin_counting(code);
    emit_immediate(code, OP_ADD_VALUE | WIDE, counter, amount);
    emit_immediate(code, OP_ADD_VALUE | WIDE, clock_lane(block.lane), (int32_t)plan->count);
    end_counting(code, skip);
}

static void find_edge(struct engine_thread *thread, const void *function)
{
    thread->spills[RAX] =
        calls_find_edge(thread, calls_thread(thread)->site, *(const uint32_t *)function);
}

/* With the site in rax, puts the edge there. */
static void look_up_edge(struct emitter *code, uint32_t function)
{
    emit_immediate(code, OP_CMP_VALUE, EDGE(RAX, callee), (int32_t)function);
    struct code_point other_callee = emit_jump(code, IF_NOT_EQUAL);
    struct code_point found = emit_here(code);
    emit_switch_area(code);
    emit_land(code, other_callee);
    emit(code, OP_LEA, RCX, at(RAX, calls_bucket_offset(function)));
    emit(code, OP_LOAD_WORD, RCX, in_register(RCX));
    struct operand_place bucket = at_slot(offsetof(struct cost_area, buckets));
    bucket.index = RCX;
    bucket.scale_shift = 2;
    emit(code, OP_LOAD, RCX, bucket);
    emit(code, OP_CMP, RAX, EDGE(RCX, site));
    emit(code, OP_LOAD, RAX, in_register(RCX));
    struct code_point other_site = emit_jump(code, IF_NOT_EQUAL);
    emit_immediate(code, OP_CMP_VALUE, EDGE(RAX, callee), (int32_t)function);
    emit_jump_back(code, IF_EQUAL, found);
    emit_land(code, other_site);
    emit_callout(code, find_edge, &function, sizeof function);
    emit_jump_back(code, ALWAYS, found);
    emit_switch_area(code);
}

/* With the edge in rax and the top frame in rcx. A recursive tail call needs no frame, so a loop of
 * them does not fill the stack. Returns the jump that it takes. */
static struct code_point enter_recursively(struct emitter *code, struct code_point push)
{
    count_one(code, EDGE(RAX, recursive_calls));
    emit(code, OP_CMP | WIDE, RSP, FRAME(RCX, 0, sp));
    struct code_point is_tail_call = emit_jump(code, IF_EQUAL);
    emit_immediate(code, OP_ADD_VALUE, in_register(RAX), offsetof(struct cost_edge, unused));
    struct code_point again = emit_here(code);
    emit(code, OP_LOAD | WIDE, RCX, STATE(top));
    emit_immediate(code, OP_SET, FRAME(RCX, 1, edge), COST_NO_EDGE);
    emit(code, OP_STORE, RAX, FRAME(RCX, 1, active));
    emit(code, OP_CMP | WIDE, RCX, STATE(limit));
    emit_jump_back(code, IF_BELOW, push);
    emit_callout(code, calls_stack_make_room, NULL, 0);
    emit_jump_back(code, ALWAYS, again);
    return is_tail_call;
}

static void enter_function(struct emitter *code, const struct instruction *first)
{
    uint32_t function = slot_of(COST_FUNCTION, first);
    if (function == COST_NO_EDGE)
        return;
    if (calls_collects_in(probe_frame(block.module, first->address)))
        emit_callout(code, calls_stack_start_collecting, NULL, 0);
    emit_borrow(code, RAX);
    emit_borrow(code, RCX);
    emit_borrow_flags(code);
    emit(code, OP_LOAD, RAX, STATE(site));
    look_up_edge(code, function);
    count_one(code, EDGE(RAX, calls));
    emit(code, OP_LOAD | WIDE, RCX, STATE(top));
    emit_immediate(code, OP_CMP_BYTE, at_slot(function), false);
    struct code_point is_active = emit_jump(code, IF_NOT_EQUAL);
    emit_immediate(code, OP_SET_BYTE, at_slot(function), true);
    emit(code, OP_STORE, RAX, FRAME(RCX, 1, edge));
    emit_immediate(code, OP_SET, FRAME(RCX, 1, active), (int32_t)function);
    load_clock(code, RCX);
    emit(code, OP_SUB_FROM | WIDE, RCX, EDGE(RAX, inclusive));
    emit(code, OP_LOAD | WIDE, RCX, STATE(top));
    struct code_point push = emit_here(code);
    emit_immediate(code, OP_ADD_VALUE | WIDE, in_register(RCX), sizeof(struct call_frame));
    emit(code, OP_STORE | WIDE, RSP, FRAME(RCX, 0, sp));
    emit(code, OP_STORE | WIDE, RCX, STATE(top));
    emit_switch_area(code);
    emit_land(code, is_active);
    struct code_point without_frame = enter_recursively(code, push);
    emit_switch_area(code);
    emit_land(code, without_frame);
}

static void leave_function(struct emitter *code)
{
    emit_borrow(code, RAX);
    emit_borrow(code, RCX);
    emit_borrow(code, RDX);
    emit_borrow_flags(code);
    struct code_point again = emit_here(code);
    emit(code, OP_LOAD | WIDE, RCX, STATE(top));
    emit(code, OP_CMP | WIDE, RSP, FRAME(RCX, 0, sp));
    struct code_point other_frame = emit_jump(code, IF_NOT_EQUAL);
    load_clock(code, RDX);
    struct code_point pop = emit_here(code);
    emit(code, OP_LOAD, RAX, FRAME(RCX, 0, edge));
    emit(code, OP_ADD_TO | WIDE, RDX, EDGE(RAX, inclusive));
    emit(code, OP_LOAD, RAX, FRAME(RCX, 0, active));
    emit_immediate(code, OP_SET_BYTE, in_probe_area(RAX, 0), false);
    emit_immediate(code, OP_ADD_VALUE | WIDE, in_register(RCX), -(int)sizeof(struct call_frame));
    emit(code, OP_CMP | WIDE, RSP, FRAME(RCX, 0, sp));
    emit_jump_back(code, IF_EQUAL, pop);
    emit(code, OP_STORE | WIDE, RCX, STATE(top));
    emit_switch_area(code);
    emit_land(code, other_frame);
    emit_callout(code, calls_stack_before_return, NULL, 0);
    emit_jump_back(code, ALWAYS, again);
    emit_switch_area(code);
}

static bool changes_stack(const struct block_plan *plan)
{
    for (unsigned i = 0; i < plan->count; i++)
        if (plan->instructions[i].loads_sp)
            return true;
    return false;
}

/* A stub leaves the site as its caller set it, so the call graph goes straight to the function. */
static void leave_block(struct emitter *code, struct block_plan *plan)
{
    const struct instruction *last = &plan->instructions[plan->count - 1];
    bool is_direct_jump = last->flow == FLOW_JUMP || last->flow == FLOW_BRANCH;
    if (last->flow == FLOW_RETURN) {
        leave_function(code);
        return;
    }
    plan->jump_is_call =
        block.stub ||
        (is_direct_jump && calls_jump_is_call(block.module, last->address, last->target));
    if (!block.stub && (plan->jump_is_call || last->flow >= FLOW_CALL))
        emit_immediate(code, OP_SET, STATE(site), (int32_t)slot_of(COST_SITE, last));
    if (last->flow == FLOW_INDIRECT_JUMP && changes_stack(plan))
        emit_callout(code, calls_stack_before_jump, NULL, 0);
}

/* Counting is cheapest just before an instruction that replaces the flags. */
static unsigned choose_place(const struct block_plan *plan)
{
    if (plan->is_entry)
        return 0;
    unsigned index = 0;
    while (index < plan->count - 1 &&
           plan->instructions[index].effects.flags_replaced != EFFECT_FLAGS_ALL)
        index++;
    return index;
}

static void begin_block(struct emitter *code, struct block_plan *plan)
{
    block.module = modules_find(plan->instructions[0].address);
    block.stub = calls_stub_at(block.module, plan->instructions[0].address);
    block.is_repeat = plan->is_repeat;
    block.counted_at = choose_place(plan);
    block.lane = (block.lane + 1) % COST_CLOCK_LANES;
    if (block.stub != STUB_FOR_CALLER) {
        uint32_t number = number_of(record_of(COST_BLOCK, plan->instructions, plan->count));
        block.slot = calls_file_slot(number);
        plan->note = (uint64_t)(number + 1) << 8 | block.counted_at;
    }
    if (plan->is_entry && !block.stub)
        enter_function(code, &plan->instructions[0]);
}

void calls_before_instruction(struct emitter *code, struct block_plan *plan, unsigned index)
{
    if (index == 0)
        begin_block(code, plan);
    if (index == block.counted_at)
        count_block(code, plan, index);
    if (plan->instructions[index].repeat) {
        emit_restore(code, 1 << RCX);
        emit(code, OP_STORE | WIDE, RCX, STATE(repeat_count));
    }
    if (plan->instructions[index].flow != FLOW_NEXT)
        leave_block(code, plan);
}

/* A rep counts once for each element, and once more if it is rcx that ends it. The block has
 * counted it once already. */
void calls_after_instruction(struct emitter *code, struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    if (likely(!instruction->repeat))
        return;
    emit_borrow(code, RAX);
    emit_borrow(code, RDX);
    emit_borrow_flags(code);
    emit_constant(code, RDX, 0);
    if (instruction->repeat != REPEAT_ALWAYS)
        emit_unary(code,
                   OP_SET_IF + (instruction->repeat == REPEAT_WHILE_SAME ? IF_NOT_EQUAL : IF_EQUAL),
                   in_register(RDX));
    emit(code, OP_LOAD | WIDE, RAX, STATE(repeat_count));
    emit(code, OP_SUB | (instruction->is_narrow ? 0 : WIDE), RAX, in_register(RCX));
    struct code_point was_empty = emit_jump(code, IF_EQUAL);
    emit(code, OP_SUB | WIDE, RAX, in_register(RDX));
    struct code_point skip = begin_counting(code);
    emit(code, OP_ADD_TO | WIDE, RAX, at_slot(slot_of(COST_BLOCK, instruction)));
    emit(code, OP_ADD_TO | WIDE, RAX, clock_lane(0));
    end_counting(code, skip);
    emit_land(code, was_empty);
}

/* The instructions that did run count as a block of their own. */
void calls_abandoned(struct engine_thread *thread, uint64_t note, unsigned done)
{
    if (!(note >> 8) || (calls_are_limited && !calls_thread(thread)->is_collecting))
        return;
    struct cost_area *area = thread_probe_area(thread);
    engine_lock();
    struct cost_record record = calls_file->records[(note >> 8) - 1];
    if ((note & 0xff) <= done) {
        --*(uint64_t *)calls_slot(thread, record.slot);
        area->clocks[0] -= record.count;
    }
    for (; record.count > done; record.count--)
        record.lengths[(record.count - 1) / 2] &= record.count % 2 ? 0 : 15;
    if (done)
        ++*(uint64_t *)calls_slot(thread, calls_file_slot(calls_file_intern(&record)));
    area->clocks[0] += done;
    engine_unlock();
}
