/* Moves among general registers and memory, and what reads, saves or loads the flags. */
#include "probes/rules/conditions.h"
#include "probes/rules/step.h"

static void move_word(const struct rule_step *step)
{
    step_put(step, 0, step_undefined(step, step->rule->last));
}

/* A segment register is not among the operands, and is always defined. */
static void prepare_move(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    if (rule->operand_count < 2) {
        rule_use_row(rule, ROW_DEFINED);
        return;
    }
    if (!rule->operands[0].writes)
        rule_swap_operands(rule, 0, 1);
    rule_prepare_copy(draft);
}

/* What rbp held before is only the address. */
static void prepare_leave(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    prepare_move(draft);
    rule->operands[0].reads = false;
    rule->operands[0].bytes = rule->operands[1].bytes;
    rule_prepare_copy(draft);
}

/* The operands become the pushed words, rbp, and the frame pointers that are copied, if any. */
static void prepare_enter(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    const struct instruction *instruction = draft->instruction;
    unsigned level = instruction->bytes[instruction->length - 1] % 32;
    unsigned pushed = instruction->accesses[0].bytes;
    rule->lane_count = level + 1;
    rule->lane_bytes = pushed / rule->lane_count;
    rule->operand_count = instruction->access_count + 1;
    rule->operands[0] = (struct operand_use){OPERAND_MEMORY, 0, .writes = true, .bytes = pushed};
    rule->operands[1] = (struct operand_use){OPERAND_GENERAL, RBP, .reads = true, .writes = true,
                                             .bytes = rule->lane_bytes};
    rule->operands[2] = (struct operand_use){OPERAND_MEMORY, 1, .reads = true,
                                             .bytes = pushed - 2 * rule->lane_bytes};
}

static void enter_frame(const struct rule_step *step)
{
    unsigned count = step->rule->lane_count, bytes = step->rule->lane_bytes;
    union operand_bits *pushed = step_clear_result(step);
    for (unsigned i = 1; i + 1 < count; i++)
        lane_set(pushed, i, bytes, lane_get(step_source(step, 2), i - 1, bytes));
    lane_set(pushed, count - 1, bytes, step_undefined(step, 1));
    step_put(step, 1, 0);
}

static void extend_sign(const struct rule_step *step)
{
    step_put(step, 0, with_sign(step_undefined(step, 1), step->rule->operands[1].bytes));
}

static void fill_with_sign(const struct rule_step *step)
{
    step_put(step, 0, with_sign(step_undefined(step, 1), step->rule->operands[1].bytes) >> 63);
}

static void swap_bytes(const struct rule_step *step)
{
    uint64_t swapped = __builtin_bswap64(step_undefined(step, step->rule->last));
    step_put(step, 0, swapped >> (64 - 8 * step->rule->operands[0].bytes));
}

/* Operand 0 is the byte in the table, and operand 1 is al. */
static void translate_byte(const struct rule_step *step)
{
    step_put(step, 1, step_undefined(step, 0) | ones_if(step_undefined(step, 1)));
}

static bool is_condition_undefined(const struct rule_step *step)
{
    return step->sources->conditions & step->rule->conditions_read;
}

static void set_if(const struct rule_step *step)
{
    step->results->operands[0].words[0] = is_condition_undefined(step);
}

static void prepare_move_if(struct rule_draft *draft)
{
    draft->rule->variant = draft->instruction->opcode & 15;
}

static void move_if(const struct rule_step *step)
{
    unsigned chosen = condition_holds(step->values->rflags, step->rule->variant) ? 1 : 0;
    if (likely(!is_condition_undefined(step)))
        step_put(step, 0, step_undefined(step, chosen));
    else
        step_put(step, 0, partial_either(step_number(step, 0, 8), step_number(step, 1, 8)));
}

static const struct {
    uint16_t flag, condition;
} flag_places[] = {
    {RFLAGS_CARRY, CONDITION_BELOW},   {RFLAGS_PARITY, CONDITION_PARITY},
    {RFLAGS_ADJUST, CONDITION_ADJUST}, {RFLAGS_ZERO, CONDITION_EQUAL},
    {RFLAGS_SIGN, CONDITION_SIGN},     {RFLAGS_OVERFLOW, CONDITION_OVERFLOW},
};

static void save_flags(const struct rule_step *step)
{
    uint64_t undefined = 0;
    for (size_t i = 0; i < ARRAY_COUNT(flag_places); i++)
        undefined |= step->sources->conditions & flag_places[i].condition ? flag_places[i].flag : 0;
    step_put(step, 0, undefined);
}

static void load_flags(const struct rule_step *step)
{
    unsigned single = 0;
    for (size_t i = 0; i < ARRAY_COUNT(flag_places); i++)
        single |= step_undefined(step, 0) & flag_places[i].flag ? flag_places[i].condition : 0;
    step->results->conditions = conditions_with_compounds(single);
}

static bool has_subleaves(uint32_t leaf)
{
    static const uint32_t leaves[] = {0x4,  0x7,  0xb,  0xd,        0xf,        0x10,      0x12,
                                      0x14, 0x17, 0x18, 0x1b,       0x1d,       0x1e,      0x1f,
                                      0x20, 0x23, 0x24, 0x8000001d, 0x80000020, 0x80000026};
    for (size_t i = 0; i < ARRAY_COUNT(leaves); i++) {
        if (leaves[i] == leaf)
            return true;
    }
    return false;
}

/* For most leaves, programs do not set ecx. */
static void identify_processor(const struct rule_step *step)
{
    struct partial leaf = step_number(step, rule_find_general(step->rule, RAX), 4);
    uint32_t subleaf = step_undefined(step, rule_find_general(step->rule, RCX));
    step_fill_results(step, leaf.undefined || (subleaf && has_subleaves(leaf.value)));
}

/* It always clears the upper half of rcx, though Zydis says that it may leave the register. */
static void prepare_identify(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    for (struct operand_use *use = rule->operands; use < rule->operands + rule->operand_count;
         use++) {
        use->bytes = 4;
        use->clears_rest = true;
    }
}

/* The decoder has its address among the operands, and not its memory. */
static void prepare_clear_line(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    rule->operand_count = 1;
    rule->operands[0] = (struct operand_use){OPERAND_MEMORY, .writes = true,
                                             .bytes = draft->instruction->accesses->bytes};
}

/* With REX.B, some processors run pause as an exchange of rax and r8, and others do not. */
static void prepare_pause(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    if (!draft->instruction->extends_base) {
        rule_use_row(rule, ROW_DEFINED);
        return;
    }
    rule->operand_count = 2;
    for (unsigned i = 0; i < 2; i++)
        rule->operands[i] = (struct operand_use){OPERAND_GENERAL, i ? R8 : RAX, .reads = true,
                                                 .writes = true, .bytes = 8};
}

static void perhaps_exchange(const struct rule_step *step)
{
    for (unsigned i = 0; i < 2; i++)
        step_put(step, i, step_undefined(step, 0) | step_undefined(step, 1));
}

const struct rule_row general_rules[] = {
    {"mov movzx movnti movdiri push pop movsb movsw movsq stos? lods?", move_word, .sources = 1,
     .options = ROW_KEEPS_PLACES | ROW_TAKES_IMMEDIATE, .prepare = prepare_move},
    {"not", move_word, .sources = 1, .options = ROW_KEEPS_PLACES},
    {"leave", move_word, .sources = 1, .options = ROW_KEEPS_PLACES, .prepare = prepare_leave},
    {"enter", enter_frame, .prepare = prepare_enter},
    {"movsx movsxd cbw cwde cdqe", extend_sign, .sources = 2, .options = ROW_KEEPS_PLACES},
    {"cwd cdq cqo", fill_with_sign, .sources = 2},
    {"bswap movbe", swap_bytes, .sources = 1},
    {"xchg", step_exchange, .sources = 2},
    {"pause", perhaps_exchange, .prepare = prepare_pause},
    {"xlat", translate_byte, .sources = 2},
    {"set*", set_if, .sources = 1},
    {"cmov*", move_if, .sources = 2, .options = ROW_KEEPS_PLACES, .prepare = prepare_move_if},
    {"lahf pushf*", save_flags, .sources = 1},
    {"sahf popf*", load_flags, .sources = 1},
    {"cpuid", identify_processor, .sources = 4, .prepare = prepare_identify},
    {"clzero", step_define_all, .prepare = prepare_clear_line},
    {0},
};
