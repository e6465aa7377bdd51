#include "engine/x86/emit.h"

#include <string.h>

#include "engine/cache/cache.h"

enum {
    SHORT_JUMP = 0xeb,
    LONG_JUMP = 0xe9,
    SHORT_BRANCH = 0x70, /* plus a condition */
    LONG_BRANCH = 0x80,  /* the same, after the escape */
    OPCODE_ESCAPE = 0x0f,
    SHORT_IMMEDIATE = 2, /* turns the opcodes of OP_ADD_VALUE's kind into those for 8 bits */
    REX = 0x40,
    REX_WIDE = 8,
    REX_REGISTER = 4,
    REX_INDEX = 2,
    REX_BASE = 1,
};

static bool fits_8(int64_t value)
{
    return value == (int8_t)value;
}

static uint8_t *put_32(uint8_t *out, uint32_t value)
{
    __builtin_memcpy(out, &value, 4);
    return out + 4;
}

void emit_bytes(struct emitter *code, const void *bytes, size_t count)
{
    memcpy(code->next, bytes, count);
    code->next += count;
}

void emit_32(struct emitter *code, uint32_t value)
{
    code->next = put_32(code->next, value);
}

void emit_plain(struct emitter *code, uint8_t opcode)
{
    *code->next++ = opcode;
}

void emit_short(struct emitter *code, unsigned opcode, enum reg reg)
{
    unsigned rex = (opcode & WIDE ? REX_WIDE : 0) | (reg >= R8 ? REX_BASE : 0);
    if (rex)
        *code->next++ = REX | rex;
    *code->next++ = opcode | reg % 8;
}

static uint8_t *put_prefixes(uint8_t *out, unsigned opcode, unsigned reg,
                             struct operand_place place)
{
    if (opcode & REPEATED_OPCODE)
        *out++ = PREFIX_REPEAT;
    if (place.segment)
        *out++ = place.segment;
    if (place.is_narrow)
        *out++ = PREFIX_NARROW;
    if (opcode & WORD)
        *out++ = PREFIX_WORD;
    unsigned rex = (opcode & WIDE ? REX_WIDE : 0) | (reg >= R8 ? REX_REGISTER : 0) |
                   (!place.is_register && place.index >= R8 ? REX_INDEX : 0) |
                   (place.base >= R8 ? REX_BASE : 0);
    /* Without a prefix, byte registers 4 to 7 are ah to bh. */
    if (rex || ((opcode & BYTE) && (reg >= RSP || (place.is_register && place.base >= RSP))))
        *out++ = REX | rex;
    return out;
}

static uint8_t *put_operands(uint8_t *out, unsigned reg, struct operand_place place)
{
    unsigned modrm = (reg & 7) << 3, base = place.base & 7;
    if (place.is_register) {
        *out++ = 0xc0 | modrm | base;
        return out;
    }
    unsigned sib = place.scale_shift << 6 | (place.index == NO_REGISTER ? 4 : place.index & 7) << 3;
    if (place.base == NO_REGISTER) {
        *out++ = modrm | 4;
        *out++ = sib | 5;
        return put_32(out, place.displacement);
    }
    unsigned mode = !place.displacement && base != RBP ? 0 : fits_8(place.displacement) ? 1 : 2;
    bool has_sib = place.index != NO_REGISTER || base == RSP;
    *out++ = mode << 6 | modrm | (has_sib ? 4 : base);
    if (has_sib)
        *out++ = sib | base;
    if (mode == 1)
        *out++ = place.displacement;
    return mode == 2 ? put_32(out, place.displacement) : out;
}

void emit(struct emitter *code, unsigned opcode, enum reg reg, struct operand_place place)
{
    uint8_t *out = put_prefixes(code->next, opcode, reg, place);
    if (opcode & 0xff00)
        *out++ = opcode >> 8;
    *out++ = opcode;
    code->next = put_operands(out, reg, place);
}

void emit_unary(struct emitter *code, unsigned opcode, struct operand_place place)
{
    emit(code, opcode, opcode >> 16 & 7, place);
}

void emit_immediate(struct emitter *code, unsigned opcode, struct operand_place place,
                    int32_t value)
{
    if ((uint16_t)opcode == (uint16_t)OP_ADD_VALUE && fits_8(value))
        opcode |= SHORT_IMMEDIATE | IMMEDIATE_8;
    emit_unary(code, opcode, place);
    put_32(code->next, value);
    code->next += opcode & IMMEDIATE_8 ? 1 : opcode & WORD ? 2 : 4;
}

void emit_constant(struct emitter *code, enum reg reg, uint64_t value)
{
    bool is_wide = value >> 32;
    emit_short(code, OP_SET_REGISTER | (is_wide ? WIDE : 0), reg);
    __builtin_memcpy(code->next, &value, 8);
    code->next += is_wide ? 8 : 4;
}

/* A VEX prefix holds the bits of REX inverted. */
void emit_rotated_copy(struct emitter *code, enum reg to, enum reg from, uint8_t bits)
{
    const uint8_t long_vex = 0xc4, map_0f3a = 3, narrow_with_f2 = 0x7b, rorx = 0xf0;
    unsigned rex = (to >= R8 ? REX_REGISTER : 0) | (from >= R8 ? REX_BASE : 0);
    const uint8_t start[] = {long_vex, ~rex << 5 | map_0f3a, narrow_with_f2, rorx};
    emit_bytes(code, start, sizeof start);
    code->next = put_operands(code->next, to, in_register(from));
    emit_plain(code, bits);
}

/* Without a @target, the distance is left for emit_aim. */
static void put_jump(struct emitter *code, enum condition condition, const uint8_t *target)
{
    if (target && fits_8(target - (code->next + 2))) {
        *code->next++ = condition == ALWAYS ? SHORT_JUMP : SHORT_BRANCH | condition;
        *code->next = target - (code->next + 1);
        code->next++;
        return;
    }
    if (condition != ALWAYS)
        *code->next++ = OPCODE_ESCAPE;
    *code->next++ = condition == ALWAYS ? LONG_JUMP : LONG_BRANCH | condition;
    code->next = put_32(code->next, target ? target - (code->next + 4) : 0);
}

void emit_jump_back(struct emitter *code, enum condition condition, const uint8_t *target)
{
    put_jump(code, condition, target);
}

uint8_t *emit_jump(struct emitter *code, enum condition condition)
{
    put_jump(code, condition, NULL);
    return code->next;
}

void emit_aim(uint8_t *jump_end, const uint8_t *target)
{
    put_32(jump_end - 4, target - jump_end);
}

void emit_switch_area(struct emitter *code)
{
    uint8_t *next = code->next;
    code->next = code->other;
    code->other = next;
}

void emit_departure(struct emitter *code, uint32_t departure)
{
    emit_immediate(code, OP_SET, THREAD_FIELD(departure), departure);
    put_jump(code, ALWAYS, cache.departure_code);
}
