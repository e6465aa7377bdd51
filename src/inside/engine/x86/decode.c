#include "engine/x86/decode.h"

#include <Zydis/Zydis.h>

#include "engine/x86/forms.h"
#include "engine/x86/operands.h"

static ZydisDecoder decoder;
static uint64_t own_fs_base; /* Zydis reads its stack canary there. */

void decode_init(void)
{
    own_fs_base = thread_fs_base();
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    /* Linux has dropped MPX, so its instructions do nothing. */
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE);
}

static bool is_unsupported(const ZydisDecodedInstruction *in)
{
    switch (in->mnemonic) {
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_UIRET:
    case ZYDIS_MNEMONIC_XBEGIN:
        return true;
    default:
        return in->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
    }
}

/* Whether it reads or sets the base of %gs, and does not just add it to an address. */
static bool handles_gs_base(const ZydisDecodedInstruction *in)
{
    switch (in->mnemonic) {
    case ZYDIS_MNEMONIC_RDGSBASE:
    case ZYDIS_MNEMONIC_WRGSBASE:
    case ZYDIS_MNEMONIC_LGS:
        return true;
    case ZYDIS_MNEMONIC_MOV:
        return in->opcode == 0x8e && in->raw.modrm.reg == 5;
    case ZYDIS_MNEMONIC_POP:
        return in->opcode == 0xa9;
    default:
        return false;
    }
}

static enum flow flow_of(const ZydisDecodedInstruction *in)
{
    bool is_direct = in->raw.imm[0].is_relative;
    switch (in->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return is_direct ? FLOW_JUMP : FLOW_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_CALL:
        return is_direct ? FLOW_CALL : FLOW_INDIRECT_CALL;
    case ZYDIS_MNEMONIC_RET:
        return FLOW_RETURN;
    case ZYDIS_MNEMONIC_SYSCALL:
        return FLOW_SYSTEM_CALL;
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_JKZD: /* only the Xeon Phi had these two */
    case ZYDIS_MNEMONIC_JKNZD:
        return FLOW_TRAP;
    default:
        return !is_direct ? FLOW_NEXT : (in->opcode & 0xfc) == 0xe0 ? FLOW_LOOP : FLOW_BRANCH;
    }
}

static enum repeat repeat_of(const ZydisDecodedInstruction *in)
{
    if (in->meta.category != ZYDIS_CATEGORY_STRINGOP ||
        !(in->attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)))
        return REPEAT_NONE;
    if ((in->opcode & 0xf6) != 0xa6) /* neither cmps nor scas */
        return REPEAT_ALWAYS;
    return in->attributes & ZYDIS_ATTRIB_HAS_REPNE ? REPEAT_UNTIL_SAME : REPEAT_WHILE_SAME;
}

/* A move from rbp is an ordinary epilogue. */
static bool loads_sp(const ZydisDecodedInstruction *in)
{
    if (in->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT || in->operand_width != 64)
        return false;
    unsigned reg = in->raw.modrm.reg | in->raw.rex.R << 3;
    int other = in->raw.modrm.mod == 3 ? in->raw.modrm.rm | in->raw.rex.B << 3 : NO_REGISTER;
    switch (in->opcode) {
    case 0x5c: /* pop */
        return !in->raw.rex.B;
    case 0x87: /* xchg */
        return reg == RSP || other == RSP;
    case 0x89:
        return other == RSP && reg != RBP;
    case 0x8b:
        return reg == RSP && other != RBP;
    default:
        return false;
    }
}

static void describe_target(struct instruction *out, const ZydisDecodedInstruction *in)
{
    uint64_t next = out->address + in->length;
    out->modrm_offset = 0;
    out->target = out->flow == FLOW_RETURN ? in->raw.imm[0].value.u : 0;
    if (in->raw.imm[0].is_relative) {
        out->target = next + in->raw.imm[0].value.s;
    } else if ((in->attributes & ZYDIS_ATTRIB_HAS_MODRM) && in->raw.modrm.mod == 0 &&
               in->raw.modrm.rm == 5 && in->raw.disp.size == 32) {
        out->modrm_offset = in->raw.modrm.offset;
        out->target = next + in->raw.disp.value;
        if (out->is_narrow)
            out->target = (uint32_t)out->target;
    }
}

static enum decoding describe(struct instruction *out, size_t available,
                              ZydisDecodedInstruction *in)
{
    ZydisDecoderContext context;
    ZyanStatus status =
        ZydisDecoderDecodeInstruction(&decoder, &context, out->bytes, available, in);
    if (status == ZYDIS_STATUS_NO_MORE_DATA)
        return DECODING_CUT_SHORT;
    if (!ZYAN_SUCCESS(status) || in->encoding == ZYDIS_INSTRUCTION_ENCODING_MVEX)
        return DECODING_UNKNOWN;
    out->length = in->length;
    if (is_unsupported(in))
        return DECODING_UNSUPPORTED;
    out->mnemonic = in->mnemonic;
    out->opcode = in->opcode;
    out->flow = flow_of(in);
    out->repeat = repeat_of(in);
    out->extends_base = context.vector_unified.B;
    out->extends_index = context.vector_unified.X;
    out->is_narrow = in->address_width == 32;
    out->loads_sp = in->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY && loads_sp(in);
    describe_target(out, in);
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeOperands(&decoder, &context, in, operands, in->operand_count)))
        return DECODING_UNKNOWN;
    operands_describe(out, in, operands);
    out->uses_gs |= handles_gs_base(in);
    operands_describe_effects(out, in, operands);
    return DECODED;
}

static enum decoding ask_zydis(struct instruction *out, size_t available,
                               ZydisDecodedInstruction *in)
{
    uint64_t fs_base = thread_fs_base();
    thread_set_fs_base(own_fs_base);
    enum decoding result = describe(out, available, in);
    thread_set_fs_base(fs_base);
    return result;
}

enum decoding decode_anew(struct instruction *out, size_t available)
{
    ZydisDecodedInstruction in;
    return ask_zydis(out, available, &in);
}

enum decoding decode(struct instruction *out, size_t available)
{
    if (likely(forms_find(out, available)))
        return DECODED;
    ZydisDecodedInstruction in;
    enum decoding result = ask_zydis(out, available, &in);
    if (result == DECODED)
        forms_add(out, &in);
    return result;
}

void decode_computation(const struct instruction *instruction, struct computation *out)
{
    uint64_t fs_base = thread_fs_base();
    thread_set_fs_base(own_fs_base);
    ZydisDecodedInstruction in;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderDecodeFull(&decoder, instruction->bytes, instruction->length, &in, operands);
    operands_describe_computation(out, instruction, &in, operands);
    thread_set_fs_base(fs_base);
}
