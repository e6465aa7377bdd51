#include "engine/x86/operands.h"

static bool is_implied_stack(const ZydisDecodedOperand *operand)
{
    return operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
           operand->mem.segment == ZYDIS_REGISTER_SS;
}

static uint8_t segment_of(const ZydisDecodedOperandMem *memory)
{
    if (memory->segment == ZYDIS_REGISTER_GS)
        return SEGMENT_GS;
    return memory->segment == ZYDIS_REGISTER_FS ? SEGMENT_FS : 0;
}

static struct operand_place place_of(const struct instruction *out,
                                     const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return (struct operand_place){.base = general_register(operand->reg.value),
                                      .is_register = true};
    const ZydisDecodedOperandMem *memory = &operand->mem;
    struct operand_place place = {
        .displacement = memory->disp.value,
        .base = general_register(memory->base),
        .index = general_register(memory->index),
        .scale_shift = memory->scale ? __builtin_ctz(memory->scale) : 0,
        .segment = segment_of(memory),
        .is_narrow = out->is_narrow && !is_implied_stack(operand),
    };
    if (memory->base == ZYDIS_REGISTER_RIP || memory->base == ZYDIS_REGISTER_EIP)
        place.displacement = out->target;
    if (place.is_narrow && !memory->index && place.base == NO_REGISTER) {
        place.displacement = (uint32_t)place.displacement;
        place.is_narrow = false;
    }
    return place;
}

static bool only_names_memory(const ZydisDecodedInstruction *in)
{
    switch (in->meta.category) {
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
    case ZYDIS_CATEGORY_PREFETCH:
    case ZYDIS_CATEGORY_PREFETCHWT1:
    case ZYDIS_CATEGORY_CLDEMOTE:
    case ZYDIS_CATEGORY_CLFLUSHOPT:
    case ZYDIS_CATEGORY_CLWB:
        return true;
    case ZYDIS_CATEGORY_AMX_TILE: /* A tile's extent is in the configuration. */
        return in->mnemonic != ZYDIS_MNEMONIC_LDTILECFG && in->mnemonic != ZYDIS_MNEMONIC_STTILECFG;
    default:
        return in->mnemonic == ZYDIS_MNEMONIC_CLFLUSH || in->mnemonic == ZYDIS_MNEMONIC_UD0 ||
               in->mnemonic == ZYDIS_MNEMONIC_UD1;
    }
}

static void shape_gather(struct access *access, const ZydisDecodedInstruction *in,
                         const ZydisDecodedOperand *operands, const ZydisDecodedOperand *memory)
{
    bool is_evex = in->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX;
    access->shape = ACCESS_GATHERED;
    access->place.index = ZydisRegisterGetId(memory->mem.index);
    access->index_bytes = in->opcode & 1 ? 8 : 4;
    access->lane_bytes = access->bytes = (is_evex ? in->raw.evex.W : in->raw.vex.W) ? 8 : 4;
    access->lane_count =
        in->avx.vector_length / 8 / max_u64(access->lane_bytes, access->index_bytes);
    access->mask_kind = is_evex ? MASK_OPMASK : MASK_VECTOR;
    access->mask = is_evex ? in->raw.evex.aaa : ZydisRegisterGetId(operands[2].reg.value);
}

/* These read all of their operand whatever the mask, as a permutation does. */
static bool ignores_mask(const ZydisDecodedInstruction *in)
{
    switch (in->meta.exception_class) {
    case ZYDIS_EXCEPTION_CLASS_E1NF:
    case ZYDIS_EXCEPTION_CLASS_E2NF:
    case ZYDIS_EXCEPTION_CLASS_E3NF:
    case ZYDIS_EXCEPTION_CLASS_E4NF:
    case ZYDIS_EXCEPTION_CLASS_E5NF:
    case ZYDIS_EXCEPTION_CLASS_E6NF:
    case ZYDIS_EXCEPTION_CLASS_E9NF:
    case ZYDIS_EXCEPTION_CLASS_E10NF:
    case ZYDIS_EXCEPTION_CLASS_E11NF:
        return true;
    default: /* Zydis has the wrong class for these. */
        return in->mnemonic == ZYDIS_MNEMONIC_VDBPSADBW ||
               in->mnemonic == ZYDIS_MNEMONIC_VGF2P8AFFINEQB ||
               in->mnemonic == ZYDIS_MNEMONIC_VGF2P8AFFINEINVQB;
    }
}

static void shape_opmasked(struct access *access, const ZydisDecodedInstruction *in,
                           const ZydisDecodedOperand *memory)
{
    bool is_packed =
        in->meta.category == ZYDIS_CATEGORY_COMPRESS || in->meta.category == ZYDIS_CATEGORY_EXPAND;
    access->mask = in->raw.evex.aaa;
    access->lane_bytes = max_u64(memory->element_size / 8, 1);
    access->lane_count = access->bytes / access->lane_bytes;
    access->shape = is_packed ? ACCESS_PACKED : ACCESS_MASKED;
    if (in->avx.broadcast.mode != ZYDIS_BROADCAST_MODE_INVALID) {
        access->shape = ACCESS_BROADCAST;
        access->lane_count = in->avx.vector_length / 8 / access->lane_bytes;
    }
}

static void shape_vector_masked(struct access *access, ZydisRegister mask, unsigned lane_bytes)
{
    access->shape = ACCESS_MASKED;
    access->mask = ZydisRegisterGetId(mask);
    access->mask_kind = ZydisRegisterGetClass(mask) == ZYDIS_REGCLASS_MMX ? MASK_MMX : MASK_VECTOR;
    access->lane_bytes = lane_bytes;
    access->lane_count = access->bytes / lane_bytes;
}

static void shape_by_mnemonic(struct access *access, const ZydisDecodedInstruction *in,
                              const ZydisDecodedOperand *operands)
{
    switch (in->mnemonic) {
    case ZYDIS_MNEMONIC_MASKMOVQ:
    case ZYDIS_MNEMONIC_MASKMOVDQU:
    case ZYDIS_MNEMONIC_VMASKMOVDQU:
        shape_vector_masked(access, operands[1].reg.value, 1);
        break;
    case ZYDIS_MNEMONIC_VMASKMOVPS:
    case ZYDIS_MNEMONIC_VPMASKMOVD:
        shape_vector_masked(access, operands[1].reg.value, 4);
        break;
    case ZYDIS_MNEMONIC_VMASKMOVPD:
    case ZYDIS_MNEMONIC_VPMASKMOVQ:
        shape_vector_masked(access, operands[1].reg.value, 8);
        break;
    case ZYDIS_MNEMONIC_BT:
    case ZYDIS_MNEMONIC_BTC:
    case ZYDIS_MNEMONIC_BTR:
    case ZYDIS_MNEMONIC_BTS:
        if (operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER) {
            access->shape = ACCESS_BIT_STRING;
            access->mask = general_register(operands[1].reg.value);
        }
        break;
    case ZYDIS_MNEMONIC_XLAT:
        access->shape = ACCESS_TRANSLATION;
        access->place.index = NO_REGISTER;
        break;
    case ZYDIS_MNEMONIC_POP: /* its address is worked out after rsp has moved */
        if (!access->is_stack && access->place.base == RSP)
            access->place.displacement += access->bytes;
        break;
    default:
        break;
    }
}

static struct access access_of(const struct instruction *out, const ZydisDecodedInstruction *in,
                               const ZydisDecodedOperand *operands,
                               const ZydisDecodedOperand *memory)
{
    static const uint8_t shapes[] = {ACCESS_PLAIN, ACCESS_REPEATED, ACCESS_WHILE_SAME,
                                     ACCESS_UNTIL_SAME};
    struct access access = {
        .place = place_of(out, memory),
        .bytes = memory->size / 8,
        .shape = shapes[out->repeat],
        .reads = memory->actions & ZYDIS_OPERAND_ACTION_MASK_READ,
        .writes = memory->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE,
        .is_stack = is_implied_stack(memory),
        .is_scan = out->repeat && (in->opcode & 0xfe) == 0xae,
    };
    if (access.is_stack && access.writes)
        access.place.displacement = -access.bytes;
    if (in->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && access.writes)
        access.reads = false; /* Zydis counts merging as reading */
    if (memory->mem.type == ZYDIS_MEMOP_TYPE_VSIB)
        shape_gather(&access, in, operands, memory);
    else if (in->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && in->raw.evex.aaa &&
             (access.writes || !ignores_mask(in)))
        shape_opmasked(&access, in, memory);
    else
        shape_by_mnemonic(&access, in, operands);
    return access;
}

/* enter copies a frame pointer for each level of nesting but one, and then pushes the new one. */
static void describe_nesting(struct instruction *out, unsigned level)
{
    struct access *pushed = &out->accesses[0];
    unsigned word_bytes = pushed->bytes;
    pushed->bytes = (level + 1) * word_bytes;
    pushed->place.displacement = -pushed->bytes;
    if (level < 2)
        return;
    int bytes = (level - 1) * word_bytes;
    struct operand_place place = {.displacement = -bytes, .base = RBP, .index = NO_REGISTER};
    out->accesses[out->access_count++] =
        (struct access){place, bytes, .reads = true, .is_stack = true};
}

static void describe_clzero(struct instruction *out)
{
    struct operand_place place = {.base = RAX, .index = NO_REGISTER, .is_narrow = out->is_narrow};
    out->accesses[out->access_count++] = (struct access){place, 64, ACCESS_LINE, .writes = true};
}

void operands_describe(struct instruction *out, const ZydisDecodedInstruction *in,
                       const ZydisDecodedOperand *operands)
{
    out->access_count = 0;
    out->uses_gs = false;
    for (const ZydisDecodedOperand *operand = operands; operand < operands + in->operand_count;
         operand++) {
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
            continue;
        bool is_access =
            operand->mem.type == ZYDIS_MEMOP_TYPE_MEM || operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB;
        if (!is_access || only_names_memory(in))
            continue;
        out->uses_gs |= operand->mem.segment == ZYDIS_REGISTER_GS;
        if (operand->size && out->access_count < ARRAY_COUNT(out->accesses))
            out->accesses[out->access_count++] = access_of(out, in, operands, operand);
    }
    if (in->mnemonic == ZYDIS_MNEMONIC_ENTER)
        describe_nesting(out, in->raw.imm[1].value.u % 32);
    if (in->mnemonic == ZYDIS_MNEMONIC_CLZERO)
        describe_clzero(out);
    if (out->flow == FLOW_INDIRECT_JUMP || out->flow == FLOW_INDIRECT_CALL)
        out->operand = place_of(out, &operands[0]);
    if (in->mnemonic == ZYDIS_MNEMONIC_LEA)
        out->operand = place_of(out, &operands[1]);
}
