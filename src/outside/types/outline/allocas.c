/* Recognises the ways in which gcc and clang make a block on the stack. What fits none of them, as
 * with -fstack-clash-protection, stays unknown. */
#include "types/outline/study.h"

enum {
    NEAR_INSTRUCTIONS = 24,
    COUNT_INSTRUCTIONS = 4,
    ROUNDING_BYTES = 15,
    GCC_SPARE_BYTES = 8, /* that it adds for alloca, so that it can align the block afterwards */
};

/* The last instruction before @user, in its block, that gives *@reg a value of its own. Copies are
 * followed, and change *@reg. */
static const struct listed_instruction *maker_of(const struct function_study *study,
                                                 const struct listed_instruction *user, int *reg)
{
    for (int i = 0; i < NEAR_INSTRUCTIONS && (user = listing_near(study, user, -1)); i++) {
        if (user->flow != LISTED_NEXT)
            return NULL;
        if (!(user->written_registers >> *reg & 1))
            continue;
        const struct listed_operand *source = user->operands + 1;
        if (user->mnemonic != ZYDIS_MNEMONIC_MOV || !listed_is_register(source, source->reg) ||
            source->reg == RSP)
            return user;
        *reg = (uint8_t)source->reg;
    }
    return NULL;
}

static bool reads_register(const struct listed_instruction *instruction, int reg)
{
    for (unsigned i = 0; i < ARRAY_COUNT(instruction->operands); i++) {
        const struct listed_operand *operand = &instruction->operands[i];
        if (operand->type == LISTED_MEMORY
                ? operand->reg == reg || operand->index == reg
                : operand->type == LISTED_REGISTER && operand->reg == reg && operand->reads)
            return true;
    }
    return false;
}

/* The next instruction in the block that reads or writes @reg. */
static const struct listed_instruction *user_of(const struct function_study *study,
                                                const struct listed_instruction *at, int reg)
{
    for (int i = 0; i < NEAR_INSTRUCTIONS && (at = listing_near(study, at, 1)); i++)
        if (at->written_registers >> reg & 1 || reads_register(at, reg))
            return at;
    return NULL;
}

/* The instruction that begins to round the size in @reg down to a multiple of 16, and the register
 * that it finds it in. */
static const struct listed_instruction *rounding_of(const struct function_study *study,
                                                    const struct listed_instruction *user, int *reg)
{
    const struct listed_instruction *maker = maker_of(study, user, reg);
    if (!maker)
        return NULL;
    if (maker->mnemonic == ZYDIS_MNEMONIC_AND && maker->operands[1].type == LISTED_NUMBER)
        return maker->operands[1].number % 16 == 0 ? maker : NULL;
    if (listed_has_constant(maker, ZYDIS_MNEMONIC_SHL, *reg) && maker->operands[1].number >= 4)
        return maker;
    if (maker->mnemonic != ZYDIS_MNEMONIC_IMUL || maker->operands[2].number != 16)
        return NULL;
    maker = listing_near(study, maker, -1);
    return maker && maker->mnemonic == ZYDIS_MNEMONIC_DIV && *reg == RAX ? maker : NULL;
}

/* Whether the compiler has added enough before @rounding to make that round up. */
static bool is_rounded_up(const struct function_study *study,
                          const struct listed_instruction *rounding, int reg, int64_t least)
{
    if (rounding->mnemonic == ZYDIS_MNEMONIC_DIV)
        return !study->is_optimised;
    const struct listed_instruction *sum = maker_of(study, rounding, &reg);
    return listed_has_constant(rounding, ZYDIS_MNEMONIC_AND, rounding->operands->reg) &&
           rounding->operands[1].number == -16 && sum &&
           (sum->mnemonic == ZYDIS_MNEMONIC_LEA || sum->mnemonic == ZYDIS_MNEMONIC_ADD) &&
           sum->operands[1].type != LISTED_REGISTER && sum->operands[1].number >= least;
}

enum first_use {
    USE_IS_STRANGE, /* as when room for arguments lies below the block */
    USE_IS_PLAIN,
    USE_ALIGNS, /* to 16, as gcc does for alloca */
};

static enum first_use first_use_of_rsp(const struct function_study *study,
                                       const struct listed_instruction *lowering)
{
    const struct listed_instruction *use = user_of(study, lowering, RSP);
    if (!use || use->written_registers & 1U << RSP || use->operands->type != LISTED_REGISTER)
        return USE_IS_STRANGE;
    int reg = (uint8_t)use->operands->reg;
    if (use->mnemonic == ZYDIS_MNEMONIC_MOV) {
        use = listing_near(study, use, 1);
        if (!use || !listed_has_constant(use, ZYDIS_MNEMONIC_ADD, reg))
            return USE_IS_PLAIN;
    } else if (use->mnemonic != ZYDIS_MNEMONIC_LEA) {
        return USE_IS_STRANGE;
    }
    int64_t added = use->operands[1].number;
    if (added < 0 || added > ROUNDING_BYTES)
        return USE_IS_STRANGE;
    use = user_of(study, use, reg);
    bool aligns = use && (listed_has_constant(use, ZYDIS_MNEMONIC_AND, reg) ||
                          listed_has_constant(use, ZYDIS_MNEMONIC_SHR, reg));
    return added == ROUNDING_BYTES && aligns ? USE_ALIGNS : USE_IS_PLAIN;
}

/* clang works out the new rsp in another register, from a copy of the old one in @base. */
static bool becomes_rsp(const struct function_study *study,
                        const struct listed_instruction *lowering, int base)
{
    const struct listed_instruction *copy = base == RSP ? NULL : maker_of(study, lowering, &base);
    if (base != RSP && (!copy || copy->mnemonic != ZYDIS_MNEMONIC_MOV ||
                        !listed_is_register(copy->operands + 1, RSP)))
        return false;
    int reg = (uint8_t)lowering->operands->reg;
    for (const struct listed_instruction *use = lowering;
         (use = user_of(study, use, reg)) && !(use->written_registers >> reg & 1);)
        if (use->mnemonic == ZYDIS_MNEMONIC_MOV && listed_is_register(use->operands, RSP))
            return listed_is_register(use->operands + 1, reg);
    return false;
}

/* Sets the `base`, and the `operand` or the `number`, if the instruction lowers a register. */
static bool read_lowering(const struct listed_instruction *instruction, struct outline_fact *fact)
{
    const struct listed_operand *to = instruction->operands, *by = to + 1;
    bool subtracts = instruction->mnemonic == ZYDIS_MNEMONIC_SUB;
    bool is_sum = instruction->mnemonic == ZYDIS_MNEMONIC_LEA && by->index == NO_REGISTER &&
                  by->reg != NO_REGISTER;
    if (!listed_is_register(to, to->reg))
        return false;
    fact->base = (int8_t)(is_sum ? by->reg : to->reg);
    if (subtracts && by->type == LISTED_REGISTER) {
        fact->operand = by->reg;
        return true;
    }
    int64_t bytes = subtracts ? by->number : -by->number;
    fact->number = bytes;
    return bytes > 0 && (bytes % 16 == 0 || to->reg == RSP) &&
           (is_sum || (by->type == LISTED_NUMBER &&
                       (subtracts || instruction->mnemonic == ZYDIS_MNEMONIC_ADD)));
}

/* For an array, clang keeps the count in a variable of its own, which is not the rounded size. */
static bool keeps_count(const struct function_study *study,
                        const struct listed_instruction *lowering,
                        const struct listed_instruction *rounding)
{
    const struct listed_instruction *at = lowering;
    for (int i = 0; i < COUNT_INSTRUCTIONS && (at = listing_near(study, at, 1)); i++) {
        const struct frame_variable *variable = variables_stored_by(study, at);
        int reg = (uint8_t)at->operands[1].reg;
        if (variable && !variable->is_pointer && variable->is_artificial)
            return maker_of(study, at, &reg) != rounding;
    }
    return false;
}

/* A program may round the size itself, and then use it all. An optimiser, and clang always, makes
 * one rounding of the two. Only gcc's spare bytes, or clang's count, show whose it is. */
static bool add_size(struct function_study *study, const struct listed_instruction *lowering,
                     struct outline_fact *block, bool aligns)
{
    int reg = (uint8_t)block->operand;
    const struct listed_instruction *rounding = rounding_of(study, lowering, &reg);
    uint32_t added = ROUNDING_BYTES + (aligns ? GCC_SPARE_BYTES : 0);
    block->is_flagged =
        rounding &&
        (aligns ||
         (!study->is_optimised && (study->is_by_gcc || keeps_count(study, lowering, rounding)))) &&
        is_rounded_up(study, rounding, reg, added);
    if (block->is_flagged)
        outline_fact_vector_push(&study->result.facts,
                                 (struct outline_fact){.address = rounding->pc,
                                                       .kind = FACT_SIZE,
                                                       .operand = (int8_t)reg,
                                                       .number = added});
    return rounding;
}

void allocas_find(struct function_study *study)
{
    if (!study->has_frame_pointer)
        return;
    VECTOR_EACH (instruction, &study->listing) {
        struct outline_fact fact = {
            .address = instruction->pc, .kind = FACT_ALLOCA, .operand = NO_REGISTER};
        if (!read_lowering(instruction, &fact))
            continue;
        bool is_direct = instruction->operands->reg == RSP, is_constant = fact.operand < 0;
        enum first_use use = is_direct && fact.base == RSP && study->is_by_gcc
                                 ? first_use_of_rsp(study, instruction)
                                 : USE_IS_STRANGE;
        if (is_direct ? use < (is_constant ? USE_ALIGNS : USE_IS_PLAIN)
                      : study->is_by_gcc || !becomes_rsp(study, instruction, (uint8_t)fact.base))
            continue;
        if (!is_constant && !add_size(study, instruction, &fact, use == USE_ALIGNS))
            continue;
        instruction->is_alloca = true;
        fact.anchors[0] =
            (struct outline_anchor){(int64_t)instruction->pc * ROOTS_AT_ONCE, .kind = ANCHOR_ROOT};
        fact.label = instruction->pc;
        outline_fact_vector_push(&study->result.facts, fact);
    }
}
