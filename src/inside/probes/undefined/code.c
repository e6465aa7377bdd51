/* A block is first translated as if no register that it names were tainted, and as if all that it
 * reads were defined. It tests both, and leaves if it was wrong. Its next translation knows which
 * registers and reads may bring undefined bits, and so which instructions they can reach. Only
 * those get a guard of their own, and a call of follow_run where that fails. */
#include "probes/undefined/code.h"

#include <Zydis/Mnemonic.h>
#include <string.h>

#include "engine/cache/fetch.h"
#include "engine/code/liveness.h"
#include "engine/engine.h"
#include "probes/heap/statistics.h"
#include "probes/undefined/batches.h"
#include "probes/undefined/follow.h"
#include "probes/undefined/frames.h"
#include "probes/undefined/lessons.h"
#include "probes/undefined/library.h"
#include "probes/undefined/moves.h"
#include "probes/undefined/undefined.h"

#define FLAGS SET_BIT(SET_FLAGS)
#define TAINTED_OFFSET offsetof(struct check_thread, undefined.now.registers.tainted)

enum {
    CONDITIONS_AHEAD_MAX = 24,
    LARGEST_GROWTH_BYTES = 1 << 30,
    LARGEST_LOOPED_BYTES = 2048,
};

enum care {
    CARE_NONE,
    CARE_GUARDED,
    CARE_ALWAYS
};

struct treatment {
    uint8_t care;
    uint64_t guarded;     /* the registers that its guard tests */
    uint64_t replaced;    /* those that cease to be tainted if the guard passes */
    uint64_t cleaned;     /* the same, ahead of it, for instructions that have no guard */
    uint32_t fresh_bytes; /* below rsp, where that is too much for a batch */
    struct frame_growth growth;
};

/** The block that is being translated. */
static struct {
    uint64_t tainted; /* that may be, at the instruction that is being planned */
    uint64_t named;
    uint32_t tested_writes; /* a bit for each instruction */
    unsigned earliest_cleaning;
    struct mirror_batches batches;
    struct treatment treatments[BLOCK_INSTRUCTIONS_MAX];
    struct follow_step steps[BLOCK_INSTRUCTIONS_MAX];
} block;

static uint64_t other_registers_of(const struct effects *effects)
{
    return (uint64_t)effects->vectors_used << SET_VECTORS |
           (uint64_t)effects->masks_used << SET_MASKS | (uint64_t)effects->uses_x87 << SET_X87;
}

/* The kernel and handlers of traps are seen to elsewhere. */
static bool hands_over(const struct instruction *instruction)
{
    return instruction->flow == FLOW_SYSTEM_CALL || instruction->flow == FLOW_TRAP;
}

static uint64_t registers_read(const struct effects *effects)
{
    bool merges_flags = effects->flags_written && effects->flags_replaced != EFFECT_FLAGS_ALL;
    return (effects->general_read & ~(1U << RSP)) | other_registers_of(effects) |
           (effects->flags_read || merges_flags ? FLAGS : 0);
}

static uint64_t registers_named(const struct effects *effects)
{
    return registers_read(effects) | (effects->general_written & ~(1U << RSP)) |
           (effects->flags_written ? FLAGS : 0);
}

/* No function gets conditions from its caller or its callee. */
static uint16_t conditions_used_from(uint64_t address, int *budget)
{
    uint16_t used = 0;
    for (struct instruction next;; address += next.length) {
        if ((*budget)-- <= 0 || fetch_instruction(address, &next) != DECODED)
            return CONDITIONS_ALL;
        if (hands_over(&next) || next.flow >= FLOW_CALL)
            return used;
        used |= rule_conditions_read(&next);
        if (next.effects.flags_replaced == EFFECT_FLAGS_ALL)
            return used;
        if (next.flow != FLOW_NEXT)
            used |= conditions_used_from(next.target, budget);
        if (next.flow == FLOW_JUMP)
            return used;
    }
}

static void plan_cleaning(const struct block_plan *plan, unsigned index, uint64_t registers)
{
    if (!(registers &= block.tainted))
        return;
    block.tainted &= ~registers;
    unsigned at = block.earliest_cleaning;
    while (at < index && !block.treatments[at].cleaned)
        at++;
    if (!block.treatments[at].cleaned)
        at = liveness_place_for_flags(plan, block.earliest_cleaning, index);
    block.treatments[at].cleaned |= registers;
}

/* Compilers pop a frame's padding into a register that no caller looks at. */
static bool pops_padding(const struct instruction *instruction)
{
    const unsigned unused = SCRATCH_REGISTERS & ~(1 << RAX | 1 << RDX);
    unsigned reg = instruction->effects.general_written & unused;
    if (instruction->mnemonic != ZYDIS_MNEMONIC_POP || !reg)
        return false;
    const struct instruction *end = block.batches.plan->instructions + block.batches.plan->count;
    while (++instruction < end && instruction->mnemonic == ZYDIS_MNEMONIC_POP)
        if (instruction->effects.general_read & reg)
            return false;
    return instruction < end && instruction->flow == FLOW_RETURN;
}

/* The loader and the C library set up what lies there: a stub's target, or a thread's canary. */
static bool is_always_defined(const struct instruction *instruction, const struct access *access)
{
    const struct operand_place *place = &access->place;
    if (pops_padding(instruction))
        return true;
    if (place->base != NO_REGISTER || place->index != NO_REGISTER)
        return instruction->flow == FLOW_RETURN;
    return place->segment ? place->displacement >= 0 : instruction->flow != FLOW_NEXT;
}

static bool is_call(const struct instruction *instruction)
{
    return instruction->flow == FLOW_CALL || instruction->flow == FLOW_INDIRECT_CALL;
}

static void plan_accesses(const struct instruction *instruction, unsigned index, unsigned lessons)
{
    for (unsigned writes = 0; writes < 2; writes++) {
        for (unsigned i = 0; i < instruction->access_count; i++) {
            const struct access *access = &instruction->accesses[i];
            if (access->reads == writes ||
                (writes ? is_call(instruction) : is_always_defined(instruction, access)))
                continue;
            bool is_tested =
                !writes || (!(lessons & LESSON_FIRST_WRITE) && batches_may_test_write(access));
            block.tested_writes |= (uint32_t)(writes && is_tested) << index;
            batches_add(&block.batches, index, access->place, access->bytes,
                        is_tested ? MIRROR_TEST : MIRROR_CLEAR);
        }
    }
}

static struct operand_place below_rsp(uint32_t bytes)
{
    return (struct operand_place){-(int64_t)bytes, RSP, NO_REGISTER, .scale_shift = 0};
}

/* Returns whether that takes a callout. */
static bool plan_stack(const struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    struct treatment *treatment = &block.treatments[index];
    if (is_call(instruction))
        batches_add(&block.batches, index, below_rsp(8), 8, MIRROR_MARK);
    if (!(instruction->effects.general_written & 1 << RSP) || instruction->flow != FLOW_NEXT)
        return false;
    uint32_t bytes = frames_new_bytes(plan, index);
    if (bytes > BATCH_FRESH_BYTES_MAX)
        treatment->fresh_bytes = bytes;
    else if (bytes)
        batches_add(&block.batches, index, below_rsp(bytes), bytes, MIRROR_FRESHEN);
    treatment->growth = frames_growth(plan, index);
    return treatment->fresh_bytes || treatment->growth.reg != NO_REGISTER;
}

static uint64_t registers_followed(const struct follow_step *step)
{
    switch (step->kind) {
    case FOLLOW_RULE:
    case FOLLOW_REPEATED:
        return step->rule.reads | step->address_registers;
    case FOLLOW_BRANCH:
        return FLAGS;
    case FOLLOW_LOOP:
        return SET_BIT(RCX);
    default:
        return step->address_registers |
               (step->target_register == NO_REGISTER ? 0 : SET_BIT(step->target_register));
    }
}

/* A guard between a comparison and its branch would have to save the flags. So the conditions are
 * taken to be defined, and the comparison's own callout notices if they are not. */
static void plan_rule(const struct instruction *instruction, struct follow_step *step,
                      unsigned lessons)
{
    const struct rule *rule = &step->rule;
    bool was_tainted = block.tainted & FLAGS;
    block.tainted |= rule->writes;
    if (!instruction->effects.flags_written || step->kind != FOLLOW_RULE)
        return;
    step->keeps_conditions =
        (lessons & LESSON_CONDITIONS) ||
        (was_tainted && instruction->effects.flags_replaced != EFFECT_FLAGS_ALL);
    if (step->keeps_conditions)
        return;
    step->conditions = conditions_used_from(instruction->address + instruction->length,
                                            &(int){CONDITIONS_AHEAD_MAX});
    block.tainted &= ~FLAGS;
}

/* False if all that it reads turns out to be defined, as with `pxor xmm0, xmm0`. */
static bool plan_care(const struct block_plan *plan, unsigned index, unsigned lessons)
{
    const struct instruction *instruction = &plan->instructions[index];
    struct treatment *treatment = &block.treatments[index];
    struct follow_step *step = &block.steps[index];
    follow_prepare(step, instruction);
    bool has_rule = step->kind <= FOLLOW_REPEATED, is_always = follow_is_always_needed(instruction);
    uint64_t guarded = registers_followed(step) & block.tainted;
    uint64_t replaced = has_rule ? step->rule.replaces : 0;
    if (!guarded && !is_always && !(lessons & LESSON_MEMORY)) {
        plan_cleaning(plan, index, replaced);
        return false;
    }
    treatment->care = is_always ? CARE_ALWAYS : CARE_GUARDED;
    treatment->guarded = guarded;
    treatment->replaced = replaced & block.tainted & ~guarded;
    if (has_rule)
        plan_rule(instruction, step, lessons);
    else if (step->kind == FOLLOW_RESTORE)
        block.tainted |= ~(uint64_t)UINT16_MAX;
    return true;
}

static void plan_instruction(const struct block_plan *plan, unsigned index)
{
    const struct instruction *instruction = &plan->instructions[index];
    const struct effects *effects = &instruction->effects;
    block.treatments[index] = (struct treatment){.growth.reg = NO_REGISTER};
    if (hands_over(instruction))
        return;
    block.named |= registers_named(effects);
    unsigned lessons = lessons_of_instruction(instruction->address);
    if (!instruction->access_count || instruction->flow == FLOW_RETURN || pops_padding(instruction))
        lessons &= ~LESSON_MEMORY;
    bool may_need_care = (registers_read(effects) & block.tainted) || (lessons & LESSON_MEMORY) ||
                         follow_is_always_needed(instruction);
    if (!may_need_care)
        plan_cleaning(plan, index, registers_named(effects));
    bool has_care = may_need_care && plan_care(plan, index, lessons);
    if (!has_care)
        plan_accesses(instruction, index, lessons);
    bool is_barrier = plan_stack(plan, index) || has_care;
    batches_pass(&block.batches, index, is_barrier);
    if (is_barrier || instruction->flow != FLOW_NEXT)
        block.earliest_cleaning = index + 1;
}

/* An instruction has room for only half of a set. */
static void branch_if_tainted(struct ops *ops, uint64_t registers, struct op_label label)
{
    for (unsigned half = 0; half < 2; half++, registers >>= 32)
        if ((uint32_t)registers)
            ops_branch(ops, op_sized(op_own(TAINTED_OFFSET + 4 * half), 4), SHARES_BITS,
                       op_constant((int32_t)registers), label);
}

static void clean(struct ops *ops, uint64_t registers)
{
    for (unsigned half = 0; half < 2; half++, registers >>= 32)
        if ((uint32_t)registers)
            ops_put(ops, OPS_AND, op_sized(op_own(TAINTED_OFFSET + 4 * half), 4),
                    op_constant((int32_t)~registers));
}

static void on_surprise(struct engine_thread *thread, const void *data)
{
    engine_lock();
    lessons_add_for_entry(thread->rip, undefined_thread(thread)->now.registers.tainted &
                                           *(const uint64_t *)data);
    engine_unlock();
}

static void freshen_stack(struct engine_thread *thread, uint64_t bytes)
{
    if (mirror_is_on && bytes <= LARGEST_GROWTH_BYTES)
        mirror_freshen(range_at(thread->registers[RSP] - bytes, bytes));
}

static void on_large_frame(struct engine_thread *thread, const void *bytes)
{
    freshen_stack(thread, *(const uint32_t *)bytes);
}

static void on_growth(struct engine_thread *thread, const void *data)
{
    const struct frame_growth *growth = data;
    uint64_t value = thread->registers[growth->reg];
    freshen_stack(thread, growth->is_distance ? value : thread->registers[RSP] - value);
}

/* Makes so many @bytes below rsp new. */
static void add_frame(struct ops *ops, uint32_t bytes)
{
    if (bytes > LARGEST_LOOPED_BYTES)
        ops_call(ops, on_large_frame, &bytes, sizeof bytes);
    else if (bytes)
        batches_emit_fresh(ops, below_rsp(bytes), bytes);
    ops_finish(ops);
}

static void on_result(struct engine_thread *thread, const void *bytes)
{
    if (mirror_is_on)
        contents_define(range_at(thread->registers[RDI], *(const size_t *)bytes));
}

/* dowse's own routines get no code, and tell of the memory that they use. */
static void begin_own_block(struct ops *ops, const struct block_plan *plan)
{
    const struct routine *routine = library_routine_at(plan->address);
    enum flow last = plan->instructions[plan->count - 1].flow;
    size_t result_bytes = statistics_result_bytes(plan->address);
    if (result_bytes)
        ops_call(ops, on_result, &result_bytes, sizeof result_bytes);
    if (routine) {
        struct op_label check = ops_label(ops), done = ops_label(ops);
        branch_if_tainted(ops, library_arguments_of(routine), check);
        ops_land(ops, done);
        ops_begin_cold(ops);
        ops_land(ops, check);
        ops_call(ops, library_check_arguments, &routine, sizeof(const struct routine *));
        ops_jump(ops, done);
        ops_end_cold(ops);
    }
    if (routine || result_bytes || last == FLOW_INDIRECT_CALL || last == FLOW_INDIRECT_JUMP)
        clean(ops, SCRATCH_REGISTERS | FLAGS | (uint64_t)UINT16_MAX << SET_VECTORS);
}

void undefined_code_begin_block(struct ops *ops, struct block_plan *plan)
{
    if (heap_is_own_code(plan->address)) {
        begin_own_block(ops, plan);
        return;
    }
    uint64_t expected = block.tainted = lessons_of_entry(plan->address);
    block.named = block.earliest_cleaning = block.tested_writes = 0;
    batches_begin(&block.batches, plan);
    for (unsigned i = 0; i < plan->count; i++)
        plan_instruction(plan, i);
    plan->jump_is_call = frames_jump_is_call(plan);
    if (process.has_ledger) {
        process.ledger.header->check.translated_blocks++;
        bool is_full = false;
        for (unsigned i = 0; i < plan->count; i++)
            is_full |= block.treatments[i].care == CARE_GUARDED;
        process.ledger.header->check.full_blocks += is_full;
    }

    if (plan->is_entry)
        add_frame(ops, frames_new_at_entry(plan->address));
    uint64_t unexpected = block.named & ~expected;
    if (!unexpected)
        return;
    struct op_label surprise = ops_label(ops);
    branch_if_tainted(ops, unexpected, surprise);
    ops_begin_cold(ops);
    ops_land(ops, surprise);
    ops_leave(ops, on_surprise, &unexpected, sizeof unexpected);
    ops_end_cold(ops);
}

bool undefined_code_tests_write(const struct instruction *instruction)
{
    return block.tested_writes >> (instruction - block.batches.plan->instructions) & 1;
}

static void add_guard(struct ops *ops, const struct instruction *instruction,
                      const struct treatment *treatment, const struct follow_step *step)
{
    struct op_label slow = ops_label(ops), done = ops_label(ops);
    branch_if_tainted(ops, treatment->guarded, slow);
    struct op_value registers[2];
    if (instruction->access_count) {
        registers[0] = ops_register(ops);
        registers[1] = ops_register(ops);
        ops_catch_all(ops, slow);
    }
    for (unsigned writes = 0; writes < 2; writes++) {
        for (unsigned i = 0; i < instruction->access_count; i++) {
            const struct access *access = &instruction->accesses[i];
            if (access->reads != writes && !(writes && is_call(instruction)))
                batches_emit_one(
                    ops, registers, access->place,
                    (struct batch_item){0, access->bytes, writes ? MIRROR_CLEAR : MIRROR_TEST},
                    slow);
        }
    }
    clean(ops, treatment->replaced);
    ops_land(ops, done);
    ops_begin_cold(ops);
    ops_land(ops, slow);
    ops_call(ops, moves_callout_for(step), step, follow_bytes(step));
    ops_jump(ops, done);
    ops_end_cold(ops);
}

void undefined_code_before_instruction(struct ops *ops, const struct block_plan *plan,
                                       unsigned index)
{
    if (heap_is_own_code(plan->address))
        return;
    const struct treatment *treatment = &block.treatments[index];
    const struct follow_step *step = &block.steps[index];
    batches_emit(ops, &block.batches, index);
    clean(ops, treatment->cleaned);
    ops_finish(ops);
    if (treatment->care == CARE_GUARDED)
        add_guard(ops, &plan->instructions[index], treatment, step);
    else if (treatment->care == CARE_ALWAYS)
        ops_call(ops, follow_run, step, follow_bytes(step));
    ops_finish(ops);
    add_frame(ops, treatment->fresh_bytes);
    if (treatment->growth.reg != NO_REGISTER)
        ops_call(ops, on_growth, &treatment->growth, sizeof treatment->growth);
    ops_finish(ops);
}
