#include <string.h>

#include "engine/x86/operands.h"
#include "engine/x86/traits.h"

enum {
    NO_FILE = -1,
    X87_PUSHED = 7,
};

static int file_of(ZydisRegister name)
{
    switch (ZydisRegisterGetClass(name)) {
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
        return OPERAND_VECTOR;
    case ZYDIS_REGCLASS_MASK:
        return OPERAND_MASK;
    case ZYDIS_REGCLASS_MMX:
        return OPERAND_MMX;
    case ZYDIS_REGCLASS_X87:
        return OPERAND_X87;
    default:
        return general_bit(name) ? OPERAND_GENERAL : NO_FILE;
    }
}

static unsigned register_bytes(ZydisRegister name)
{
    return ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, name) / 8;
}

static void add(struct computation *out, struct operand_use use)
{
    out->operands[out->operand_count++] = use;
}

static struct operand_use use_of(ZydisRegister name)
{
    int file = file_of(name);
    return (struct operand_use){
        .file = file,
        .number = file == OPERAND_GENERAL ? general_register(name) : ZydisRegisterGetId(name),
        .offset = name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH ? 1 : 0,
        .bytes = register_bytes(name),
        .reads = true,
    };
}

/* The stack pointer, a string's pointers and counter, and an opmask are not what is computed with.
 */
static bool is_auxiliary(const ZydisDecodedInstruction *in, const ZydisDecodedOperand *operand)
{
    enum reg reg = general_register(operand->reg.value);
    if (in->meta.category == ZYDIS_CATEGORY_STRINGOP)
        return reg != RAX;
    return operand->encoding == ZYDIS_OPERAND_ENCODING_MASK ||
           (reg == RSP && operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN);
}

static void add_register(struct computation *out, const struct instruction *instruction,
                         const ZydisDecodedInstruction *in, const ZydisDecodedOperand *operand)
{
    ZydisRegister name = operand->reg.value;
    if (file_of(name) == NO_FILE || is_auxiliary(in, operand))
        return;
    struct operand_use use = use_of(name);
    unsigned traits = traits_of(in->mnemonic);
    use.writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    use.reads = operand->actions != ZYDIS_OPERAND_ACTION_WRITE;
    if (use.file == OPERAND_GENERAL) {
        bool is_certain = in->meta.category == ZYDIS_CATEGORY_CMOV || /* to clear the upper half */
                          (operand->actions & ZYDIS_OPERAND_ACTION_WRITE);
        if (use.writes && (!is_certain || operands_may_keep_result(instruction, in))) {
            use.reads = true;
            use.bytes = use.bytes == 4 ? 8 : use.bytes;
        }
        use.clears_rest = use.writes && use.bytes == 4;
    } else if (use.file != OPERAND_X87) {
        if (!(traits & TRAIT_WHOLE_VECTORS))
            use.bytes = operand->size / 8;
        else if (in->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY)
            use.reads = true;
        use.clears_rest = use.writes && (use.file != OPERAND_VECTOR ||
                                         in->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY);
    }
    add(out, use);
}

static void add_address(struct computation *out, const ZydisDecodedOperandMem *memory)
{
    if (general_bit(memory->base))
        add(out, use_of(memory->base));
    if (general_bit(memory->index))
        add(out, use_of(memory->index));
    out->immediate = memory->scale ? __builtin_ctz(memory->scale) : 0;
    out->displacement = memory->disp.value;
}

static void add_operands(struct computation *out, const struct instruction *instruction,
                         const ZydisDecodedInstruction *in, const ZydisDecodedOperand *operands)
{
    unsigned access_count = 0;
    for (const ZydisDecodedOperand *operand = operands; operand < operands + in->operand_count;
         operand++) {
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            add_register(out, instruction, in, operand);
        } else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
            add(out, (struct operand_use){OPERAND_IMMEDIATE, .bytes = operand->size / 8});
            out->immediate = operand->imm.value.s;
        } else if (in->mnemonic == ZYDIS_MNEMONIC_LEA) {
            add_address(out, &operand->mem);
        } else if (access_count < instruction->access_count) {
            const struct access *access = &instruction->accesses[access_count];
            add(out, (struct operand_use){OPERAND_MEMORY, access_count++, .bytes = access->bytes,
                                          .reads = access->reads, .writes = access->writes,
                                          .is_broadcast = in->avx.broadcast.mode &&
                                                          !in->avx.broadcast.is_static});
            if (access->shape == ACCESS_GATHERED)
                out->read[OPERAND_VECTOR] |= 1U << access->place.index;
        }
    }
}

static void mend_operands(struct computation *out, const ZydisDecodedInstruction *in)
{
    if (in->mnemonic == ZYDIS_MNEMONIC_XLAT) /* al is its index too */
        out->operands[1].reads = true;
    if (in->meta.category == ZYDIS_CATEGORY_AVX512_VP2INTERSECT) { /* It writes a pair of masks. */
        struct operand_use other = out->operands[0];
        other.number ^= 1;
        add(out, other);
    }
}

/* Zydis numbers the result of a push as it is afterwards. */
static void describe_x87_stack(struct computation *out, unsigned traits)
{
    out->x87_pops = traits & TRAIT_POPS_AGAIN ? 2 : traits & TRAIT_POPS ? 1 : 0;
    if (!(traits & TRAIT_PUSHES))
        return;
    out->x87_pops = -1;
    for (unsigned i = 0; i < out->operand_count; i++) {
        struct operand_use *use = &out->operands[i];
        if (use->file == OPERAND_X87 && !use->reads)
            use->number = X87_PUSHED;
    }
}

static void cancel_same_sources(struct computation *out)
{
    if (out->operand_count < 2 || (out->opmask && out->operands[0].reads))
        return;
    struct operand_use *last = &out->operands[out->operand_count - 1], *other = last - 1;
    if (last->file < OPERAND_MEMORY && last->file == other->file && last->number == other->number &&
        last->offset == other->offset)
        last->reads = other->reads = false;
}

/* Zydis often has the wrong size of elements, but the name's last letter tells it. */
static unsigned lane_bytes(const struct computation *out, const ZydisDecodedInstruction *in)
{
    if (out->operands[0].file == OPERAND_GENERAL || out->operands[0].file == OPERAND_MEMORY)
        return in->operand_width / 8;
    const char *name = out->name;
    bool is_integer = name[name[0] == 'v' ? 1 : 0] == 'p' || name[0] == 'k';
    switch (name[strlen(name) - 1]) {
    case 'b':
        return 1;
    case 'h':
    case 'w':
        return 2;
    case 's':
        return 4;
    case 'd':
        return is_integer ? 4 : 8;
    default:
        return 8;
    }
}

static void describe_class(struct computation *out, const ZydisDecodedInstruction *in)
{
    out->class = traits_of(in->mnemonic) & TRAIT_CLASS;
    /* Zydis has one name for a string's and for a scalar's movsd and cmpsd. */
    if (in->meta.category == ZYDIS_CATEGORY_STRINGOP && out->class != COMPUTES_MOVE)
        out->class = COMPUTES_COMPARE;
    /* vmovss and its kin put two registers together. */
    if (out->class == COMPUTES_MOVE && out->operand_count == 3)
        out->class = COMPUTES_SHUFFLE;
    if (out->class == COMPUTES_ADD || out->class == COMPUTES_SHIFT || out->class == COMPUTES_LANES)
        out->lane_bytes = lane_bytes(out, in);
}

static unsigned vector_bytes(const struct computation *out, const ZydisDecodedInstruction *in)
{
    if (in->avx.vector_length)
        return in->avx.vector_length / 8;
    for (unsigned i = 0; i < out->operand_count; i++) {
        if (out->operands[i].file == OPERAND_VECTOR)
            return 16;
    }
    return 8;
}

static void add_whole_files(struct computation *out, const ZydisDecodedInstruction *in)
{
    unsigned traits = traits_of(in->mnemonic);
    static const uint32_t all[] = {[OPERAND_VECTOR] = UINT32_MAX, UINT8_MAX, UINT8_MAX, UINT8_MAX};
    for (int file = traits & TRAIT_AND_VECTORS ? OPERAND_VECTOR : OPERAND_MMX; file <= OPERAND_X87;
         file++) {
        out->read[file] |= traits & TRAIT_SAVES_X87 ? all[file] : 0;
        out->written[file] |= traits & TRAIT_LOADS_X87 ? all[file] : 0;
    }
    if (in->mnemonic == ZYDIS_MNEMONIC_VZEROUPPER || in->mnemonic == ZYDIS_MNEMONIC_VZEROALL)
        out->written[OPERAND_VECTOR] = UINT16_MAX;
}

void operands_describe_computation(struct computation *out, const struct instruction *instruction,
                                   const ZydisDecodedInstruction *in,
                                   const ZydisDecodedOperand *operands)
{
    *out = (struct computation){.name = ZydisMnemonicGetString(in->mnemonic)};
    if (in->mnemonic == ZYDIS_MNEMONIC_NOP)
        return;
    unsigned traits = traits_of(in->mnemonic);
    out->opmask = in->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX ? in->raw.evex.aaa : 0;
    out->is_zeroing = out->opmask && in->raw.evex.z;
    add_operands(out, instruction, in, operands);
    mend_operands(out, in);
    describe_x87_stack(out, traits);
    if (traits & TRAIT_SAME_CANCELS)
        cancel_same_sources(out);
    describe_class(out, in);
    out->vector_bytes = vector_bytes(out, in);

    add_whole_files(out, in);
    for (const struct operand_use *use = out->operands; use < out->operands + out->operand_count;
         use++) {
        if (use->file < OPERAND_MEMORY && use->reads)
            out->read[use->file] |= 1U << use->number;
        if (use->file < OPERAND_MEMORY && use->writes)
            out->written[use->file] |= 1U << use->number;
    }
    if (out->opmask)
        out->read[OPERAND_MASK] |= 1U << out->opmask;
    /* A gather or a scatter clears the bits of the lanes that it has done. */
    if (out->opmask && instruction->access_count && instruction->accesses->shape == ACCESS_GATHERED)
        out->written[OPERAND_MASK] |= 1U << out->opmask;
}
