#include "engine/x86/operands.h"

static bool is_zeroing(const ZydisDecodedInstruction *in, const ZydisDecodedOperand *operands)
{
    return (in->mnemonic == ZYDIS_MNEMONIC_XOR || in->mnemonic == ZYDIS_MNEMONIC_SUB) &&
           operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           operands[0].reg.value == operands[1].reg.value && in->operand_width >= 32;
}

bool operands_may_keep_result(const struct instruction *instruction,
                              const ZydisDecodedInstruction *in)
{
    switch (in->mnemonic) {
    case ZYDIS_MNEMONIC_BSF:
    case ZYDIS_MNEMONIC_BSR:
    case ZYDIS_MNEMONIC_LZCNT: /* Older processors run these two as bsr and bsf. */
    case ZYDIS_MNEMONIC_TZCNT:
    case ZYDIS_MNEMONIC_RDSSPD: /* Without a shadow stack, these two do nothing. */
    case ZYDIS_MNEMONIC_RDSSPQ:
        return true;
    case ZYDIS_MNEMONIC_RDTSC:
    case ZYDIS_MNEMONIC_RDTSCP:
    case ZYDIS_MNEMONIC_RDPMC:
        return false;
    default:
        return in->meta.category == ZYDIS_CATEGORY_SYSTEM || instruction->repeat;
    }
}

static void add_operand(struct effects *effects, const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        effects->general_read |= general_bit(operand->mem.base) | general_bit(operand->mem.index);
    } else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        uint16_t bit = general_bit(operand->reg.value);
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
            effects->general_read |= bit;
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            effects->general_written |= bit;
        if ((operand->actions & ZYDIS_OPERAND_ACTION_WRITE) &&
            operand->reg.value >= ZYDIS_REGISTER_EAX)
            effects->general_replaced |= bit;
    }
}

static void describe_general(struct instruction *out, const ZydisDecodedInstruction *in,
                             const ZydisDecodedOperand *operands)
{
    struct effects *effects = &out->effects;
    if (in->mnemonic == ZYDIS_MNEMONIC_NOP)
        return;
    bool is_string = in->meta.category == ZYDIS_CATEGORY_STRINGOP ||
                     in->meta.category == ZYDIS_CATEGORY_IOSTRINGOP;
    for (unsigned i = 0; i < in->operand_count; i++) {
        add_operand(effects, &operands[i]);
        /* Zydis forgets that some of these move their pointers. */
        if (is_string && operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            effects->general_written |= general_bit(operands[i].mem.base);
    }
    if (in->mnemonic == ZYDIS_MNEMONIC_XLAT)
        effects->general_read |= 1 << RAX;
    /* Some processors run this as an exchange. */
    if (in->mnemonic == ZYDIS_MNEMONIC_PAUSE && in->raw.rex.B)
        effects->general_written |= 1 << RAX | 1 << R8;
    /* This ends one of Valgrind's client requests, which a probe may answer. */
    if (in->mnemonic == ZYDIS_MNEMONIC_XCHG && operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
        operands[0].reg.value == ZYDIS_REGISTER_RBX &&
        operands[1].reg.value == ZYDIS_REGISTER_RBX) {
        effects->general_read |= 1 << RAX;
        effects->general_written |= 1 << RDX;
    }
    if (is_zeroing(in, operands))
        effects->general_read = 0;
    if (operands_may_keep_result(out, in))
        effects->general_replaced = 0;
    effects->general_replaced &= ~effects->general_read;
    effects->general_read |= effects->general_written & ~effects->general_replaced;
}

static void add_other_register(struct effects *effects, ZydisRegister name)
{
    if (name >= ZYDIS_REGISTER_XMM0 && name <= ZYDIS_REGISTER_ZMM31)
        effects->vectors_used |= 1U << (name - ZYDIS_REGISTER_XMM0) % 32;
    else if (name >= ZYDIS_REGISTER_K0 && name <= ZYDIS_REGISTER_K7)
        effects->masks_used |= 1U << (name - ZYDIS_REGISTER_K0);
    else if (name >= ZYDIS_REGISTER_ST0 && name <= ZYDIS_REGISTER_MM7)
        effects->uses_x87 = true;
}

static void describe_others(struct effects *effects, const ZydisDecodedInstruction *in,
                            const ZydisDecodedOperand *operands)
{
    for (const ZydisDecodedOperand *operand = operands; operand < operands + in->operand_count;
         operand++) {
        bool means_no_mask = operand->encoding == ZYDIS_OPERAND_ENCODING_MASK &&
                             operand->reg.value == ZYDIS_REGISTER_K0;
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            add_other_register(effects, operand->mem.index);
        else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && !means_no_mask)
            add_other_register(effects, operand->reg.value);
    }
    if (in->mnemonic == ZYDIS_MNEMONIC_VZEROUPPER || in->mnemonic == ZYDIS_MNEMONIC_VZEROALL)
        effects->vectors_used = UINT16_MAX;
}

static uint8_t flags_of(ZydisAccessedFlagsMask mask)
{
    return (mask & ZYDIS_CPUFLAG_CF ? EFFECT_CARRY : 0) |
           (mask & ZYDIS_CPUFLAG_PF ? EFFECT_PARITY : 0) |
           (mask & ZYDIS_CPUFLAG_AF ? EFFECT_ADJUST : 0) |
           (mask & ZYDIS_CPUFLAG_ZF ? EFFECT_ZERO : 0) |
           (mask & ZYDIS_CPUFLAG_SF ? EFFECT_SIGN : 0) |
           (mask & ZYDIS_CPUFLAG_OF ? EFFECT_OVERFLOW : 0);
}

/* A count of zero keeps all flags, and one as large as the operand leaves some undefined. */
static uint8_t flags_replaced_by_shift(const ZydisDecodedInstruction *in,
                                       const ZydisDecodedOperand *operands, uint8_t defined)
{
    const ZydisDecodedOperand *count = &operands[in->operand_count_visible - 1];
    if (count->type != ZYDIS_OPERAND_TYPE_IMMEDIATE || count->imm.value.u == 0 ||
        count->imm.value.u >= in->operand_width)
        return 0;
    return count->imm.value.u == 1 ? defined | EFFECT_OVERFLOW : defined & ~EFFECT_OVERFLOW;
}

static uint8_t flags_replaced(const struct instruction *out, const ZydisDecodedInstruction *in,
                              const ZydisDecodedOperand *operands)
{
    uint8_t defined =
        flags_of(in->cpu_flags->modified | in->cpu_flags->set_0 | in->cpu_flags->set_1) &
        ~flags_of(in->cpu_flags->undefined);
    switch (in->mnemonic) {
    case ZYDIS_MNEMONIC_AND: /* The manuals leave AF undefined, but every processor clears it. */
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_XOR:
    case ZYDIS_MNEMONIC_VPTEST: /* Zydis forgets the four flags that these clear. */
    case ZYDIS_MNEMONIC_VTESTPD:
    case ZYDIS_MNEMONIC_VTESTPS:
        return EFFECT_FLAGS_ALL;
    case ZYDIS_MNEMONIC_LZCNT:
    case ZYDIS_MNEMONIC_TZCNT:
        return EFFECT_ZERO;
    default:
        break;
    }
    switch (in->meta.category) {
    case ZYDIS_CATEGORY_ROTATE:
    case ZYDIS_CATEGORY_SHIFT:
        return flags_replaced_by_shift(in, operands, defined);
    case ZYDIS_CATEGORY_X87_ALU: /* An unmasked exception keeps the flags, and comes only later. */
    case ZYDIS_CATEGORY_SYSTEM:
        return 0;
    default:
        return out->repeat ? 0 : defined;
    }
}

static void describe_flags(struct instruction *out, const ZydisDecodedInstruction *in,
                           const ZydisDecodedOperand *operands)
{
    const ZydisAccessedFlags *flags = in->cpu_flags;
    struct effects *effects = &out->effects;
    effects->flags_read = flags_of(flags->tested);
    effects->flags_written =
        flags_of(flags->modified | flags->set_0 | flags->set_1 | flags->undefined);
    effects->flags_replaced = flags_replaced(out, in, operands) & ~effects->flags_read;
    effects->flags_written |= effects->flags_replaced;
}

static bool is_rsp(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == ZYDIS_REGISTER_RSP;
}

static const int64_t STEP_UNKNOWN = INT64_MAX;

static int64_t stack_step(const ZydisDecodedInstruction *in, const ZydisDecodedOperand *operands)
{
    const ZydisDecodedOperand *source = &operands[1];
    switch (in->mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (!is_rsp(operands) || source->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
            return STEP_UNKNOWN;
        return in->mnemonic == ZYDIS_MNEMONIC_ADD ? source->imm.value.s : -source->imm.value.s;
    case ZYDIS_MNEMONIC_LEA:
        if (!is_rsp(operands) || source->mem.base != ZYDIS_REGISTER_RSP || source->mem.index)
            return STEP_UNKNOWN;
        return source->mem.disp.value;
    case ZYDIS_MNEMONIC_CALL:
        return -8;
    case ZYDIS_MNEMONIC_RET:
        return 8 + in->raw.imm[0].value.u;
    default:
        break;
    }
    if (in->meta.category == ZYDIS_CATEGORY_PUSH)
        return -(in->operand_width / 8);
    bool pops_rsp = in->operand_count_visible && operands->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                    general_register(operands->reg.value) == RSP;
    return in->meta.category == ZYDIS_CATEGORY_POP && !pops_rsp ? in->operand_width / 8
                                                                : STEP_UNKNOWN;
}

/* The kernel, a hypervisor, an enclave or a signal handler takes over, and may use any register. */
static bool hands_over(const struct instruction *out, const ZydisDecodedInstruction *in)
{
    ZydisInstructionCategory category = in->meta.category;
    return out->flow == FLOW_TRAP || out->flow == FLOW_SYSTEM_CALL ||
           category == ZYDIS_CATEGORY_IO || category == ZYDIS_CATEGORY_SGX ||
           category == ZYDIS_CATEGORY_UINTR || in->mnemonic == ZYDIS_MNEMONIC_VMCALL ||
           in->mnemonic == ZYDIS_MNEMONIC_VMMCALL;
}

void operands_describe_effects(struct instruction *out, const ZydisDecodedInstruction *in,
                               const ZydisDecodedOperand *operands)
{
    struct effects *effects = &out->effects;
    *effects = (struct effects){0};
    if (hands_over(out, in)) {
        effects->general_read = effects->general_written = UINT16_MAX;
        effects->flags_read = effects->flags_written = EFFECT_FLAGS_ALL;
        return;
    }
    describe_general(out, in, operands);
    describe_flags(out, in, operands);
    describe_others(effects, in, operands);
    if (effects->general_written & 1 << RSP) {
        int64_t step = stack_step(in, operands);
        effects->stack_step_is_unknown = step != (int32_t)step;
        effects->stack_step = effects->stack_step_is_unknown ? 0 : step;
    }
}
