/* Addresses here count from the function's first byte. */
#include "capture/import/trampoline.h"

#include <Zydis/Zydis.h>
#include <string.h>

enum {
    OPCODE_ESCAPE = 0x0f,
    OPCODE_SHORT_BRANCH = 0x70, /* plus the condition, as the next */
    OPCODE_LONG_BRANCH = 0x80,
    OPCODE_JUMP = 0xe9,
    CONDITION_BITS = 15,
};

static bool decode_at(struct bytes code, uint64_t at, ZydisDecodedInstruction *out)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return at < code.count && ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
                                  &decoder, NULL, code.start + at, code.count - at, out));
}

static int64_t target_of(const ZydisDecodedInstruction *instruction, uint64_t at)
{
    const struct ZydisDecodedInstructionRawImm_ *value = &instruction->raw.imm[0];
    return (int64_t)at + instruction->length +
           (value->is_relative ? value->value.s : instruction->raw.disp.value);
}

/* Such a branch would land in the middle of the jump. */
static bool branches_into_jump(struct bytes code, uint64_t size_bytes)
{
    ZydisDecodedInstruction instruction;
    for (uint64_t at = 0; at < size_bytes; at += instruction.length) {
        if (!decode_at(code, at, &instruction))
            return true;
        int64_t target = instruction.raw.imm[0].is_relative ? target_of(&instruction, at) : 0;
        if (target > 0 && target < DETOUR_JUMP_BYTES)
            return true;
    }
    return false;
}

/* The count may pass the room, which the caller finds at the end. */
static void put(struct planned_detour *out, const void *bytes, size_t count)
{
    if (out->code_bytes + count <= sizeof out->code)
        memcpy(out->code + out->code_bytes, bytes, count);
    out->code_bytes += count;
}

/* The instruction has @more_bytes after the distance. */
static void put_distance(struct planned_detour *out, int64_t target, unsigned more_bytes)
{
    int32_t distance = (int32_t)(target - (out->code_bytes + 4 + more_bytes));
    out->distances |= UINT64_C(1) << out->code_bytes % 64;
    put(out, &distance, sizeof distance);
}

static void put_jump(struct planned_detour *out, int64_t target)
{
    put(out, &(uint8_t){OPCODE_JUMP}, 1);
    put_distance(out, target, 0);
}

/* The callee must return to the function itself, which has an unwind table. */
static void put_call(struct planned_detour *out, int64_t target, int64_t return_address)
{
    static const uint8_t push_rax_twice_and_lea_rax[] = {0x50, 0x50, 0x48, 0x8d, 0x05},
                         store_rax_above_and_pop_rax[] = {0x48, 0x89, 0x44, 0x24, 8, 0x58};
    put(out, push_rax_twice_and_lea_rax, sizeof push_rax_twice_and_lea_rax);
    put_distance(out, return_address, 0);
    put(out, store_rax_above_and_pop_rax, sizeof store_rax_above_and_pop_rax);
    put_jump(out, target);
}

static bool move_branch(struct planned_detour *out, const ZydisDecodedInstruction *instruction,
                        uint64_t at)
{
    int64_t target = target_of(instruction, at);
    uint8_t family = instruction->opcode & ~CONDITION_BITS;
    if (instruction->mnemonic == ZYDIS_MNEMONIC_JMP) {
        put_jump(out, target);
    } else if (instruction->mnemonic == ZYDIS_MNEMONIC_CALL) {
        put_call(out, target, (int64_t)at + instruction->length);
    } else if (family == OPCODE_SHORT_BRANCH || family == OPCODE_LONG_BRANCH) {
        uint8_t condition = instruction->opcode & CONDITION_BITS;
        put(out, (const uint8_t[]){OPCODE_ESCAPE, OPCODE_LONG_BRANCH + condition}, 2);
        put_distance(out, target, 0);
    } else {
        return false;
    }
    return true;
}

static bool move(struct planned_detour *out, const ZydisDecodedInstruction *instruction,
                 const uint8_t *bytes, uint64_t at)
{
    if (instruction->raw.imm[0].is_relative)
        return move_branch(out, instruction, at);
    if (instruction->mnemonic == ZYDIS_MNEMONIC_CALL)
        return false;
    if (!(instruction->attributes & ZYDIS_ATTRIB_IS_RELATIVE)) {
        put(out, bytes, instruction->length);
        return true;
    }
    unsigned before = instruction->raw.disp.offset, after = instruction->length - before - 4;
    put(out, bytes, before);
    put_distance(out, target_of(instruction, at), after);
    put(out, bytes + before + 4, after);
    return true;
}

static bool is_padding(const ZydisDecodedInstruction *instruction)
{
    return instruction->mnemonic == ZYDIS_MNEMONIC_NOP ||
           instruction->mnemonic == ZYDIS_MNEMONIC_INT3;
}

bool trampoline_make(struct bytes code, uint64_t size_bytes, struct planned_detour *out)
{
    if (!size_bytes || branches_into_jump(code, size_bytes))
        return false;
    ZydisDecodedInstruction instruction;
    uint64_t at = 0;
    for (; at < DETOUR_JUMP_BYTES; at += instruction.length) {
        if (!decode_at(code, at, &instruction) ||
            !(at < size_bytes ? move(out, &instruction, code.start + at, at)
                              : is_padding(&instruction)))
            return false;
    }
    put_jump(out, (int64_t)at);
    out->moved_bytes = at;
    memcpy(out->moved, code.start, at);
    return out->code_bytes <= sizeof out->code;
}
