/* A small assembler that writes x86 code into the cache. It is for the engine alone: a probe uses
 * engine/code/ops.h. */
#pragma once

#include "engine/probe.h"

/** Where the program's values are: see engine/code/loans.h. */
struct loans {
    uint16_t in_register, in_slot;
    bool flags_in_register, flags_in_slot;
    bool holds_counter;
};

struct emitter {
    uint8_t *next;  /* where the next byte goes */
    uint8_t *other; /* the same, in the area that is not being written */
    struct loans loans;
    const struct block_plan *plan;
    unsigned index; /* of the instruction that comes next */
};

/** An opcode of one or two bytes, the extension that stands in for a register, and modifiers.
 *  Operands have 32 bits unless it says otherwise. Any opcode with a ModRM byte can be spelt so. */
#define OPCODE_EXTENSION(digit) ((digit) << 16)
enum opcode {
    WIDE = 1 << 20,            /* 64 bits */
    WORD = 1 << 21,            /* 16 bits */
    BYTE = 1 << 22,            /* for an opcode that takes a byte register */
    REPEATED_OPCODE = 1 << 23, /* has the prefix of rep */
    IMMEDIATE_8 = 1 << 24,

    /* For emit(): the register is changed, or compared with the place. */
    OP_LOAD = 0x8b,
    OP_LOAD_BYTE = 0x0fb6 | BYTE,
    OP_LOAD_WORD = 0x0fb7,
    OP_LEA = 0x8d,
    OP_ADD = 0x03,
    OP_SUB = 0x2b,
    OP_AND = 0x23,
    OP_OR = 0x0b,
    OP_CMP = 0x3b,
    OP_TEST = 0x85,
    OP_MULTIPLY = 0x0faf,
    /* For emit(): the place is changed. */
    OP_STORE = 0x89,
    OP_ADD_TO = 0x01,
    OP_SUB_FROM = 0x29,
    OP_AND_INTO = 0x21,
    OP_OR_INTO = 0x09,
    OP_CMP_WITH = 0x39,
    /* For emit_unary(). */
    OP_INC = 0xff | OPCODE_EXTENSION(0),
    OP_DEC = 0xff | OPCODE_EXTENSION(1),
    OP_JUMP_TO = 0xff | OPCODE_EXTENSION(4),
    OP_PUSH_PLACE = 0xff | OPCODE_EXTENSION(6),
    OP_SET_IF = 0x0f90 | BYTE, /* plus a condition */
    OP_READ_FS_BASE = 0x0fae | OPCODE_EXTENSION(0) | REPEATED_OPCODE | WIDE,
    OP_READ_GS_BASE = 0x0fae | OPCODE_EXTENSION(1) | REPEATED_OPCODE | WIDE,
    OP_WRITE_GS_BASE = 0x0fae | OPCODE_EXTENSION(3) | REPEATED_OPCODE | WIDE,
    /* For emit_immediate(). */
    OP_SET = 0xc7,
    OP_ADD_VALUE = 0x81 | OPCODE_EXTENSION(0),
    OP_OR_VALUE = 0x81 | OPCODE_EXTENSION(1),
    OP_AND_VALUE = 0x81 | OPCODE_EXTENSION(4),
    OP_SUB_VALUE = 0x81 | OPCODE_EXTENSION(5),
    OP_CMP_VALUE = 0x81 | OPCODE_EXTENSION(7),
    OP_TEST_VALUE = 0xf7,
    OP_FLIP_BIT = 0x0fba | OPCODE_EXTENSION(7) | IMMEDIATE_8,
    OP_ROTATE_RIGHT = 0xc1 | OPCODE_EXTENSION(1) | IMMEDIATE_8,
    OP_SHIFT_LEFT = 0xc1 | OPCODE_EXTENSION(4) | IMMEDIATE_8,
    OP_SHIFT_RIGHT = 0xc1 | OPCODE_EXTENSION(5) | IMMEDIATE_8,
    /* For emit_short(). */
    OP_PUSH = 0x50,
    OP_POP = 0x58,
    OP_SET_REGISTER = 0xb8, /* the value follows */
    /* For emit_plain(). */
    OP_PUSH_VALUE = 0x68, /* 32 bits follow */
    OP_CALL = 0xe8,       /* and here a distance */
    OP_SAHF = 0x9e,
    OP_LAHF = 0x9f,
};

/** @opcode for operands of @bytes. The form for one byte comes just before the usual one. */
static inline unsigned opcode_sized(unsigned opcode, unsigned bytes)
{
    if (bytes == 1)
        return (opcode - 1) | BYTE | IMMEDIATE_8;
    return opcode | (bytes == 8 ? WIDE : bytes == 2 ? WORD : 0);
}

/** As in the opcode of a conditional jump. */
enum condition {
    IF_OVERFLOW,
    IF_BELOW = 2,
    IF_NOT_BELOW,
    IF_EQUAL,
    IF_NOT_EQUAL,
    IF_NOT_ABOVE,
    IF_ABOVE,
    IF_NEGATIVE,
    ALWAYS = 16,
};

enum {
    DEPARTURE_BYTES = 17, /* at most */
    PREFIX_WORD = 0x66,
    PREFIX_NARROW = 0x67,
    PREFIX_REPEAT_UNTIL_SAME = 0xf2,
    PREFIX_REPEAT = 0xf3,
    /* The parts of a ModRM byte. */
    MODRM_REGISTER_FIELD = 0x38,
    MODRM_HAS_SIB = 4,
    MODRM_BASE_PLUS_32_BITS = 0x80,
    SIB_OF_NOTHING = 0x25, /* no base and no index */
};

static inline struct operand_place in_register(enum reg reg)
{
    return (struct operand_place){.base = reg, .is_register = true};
}

static inline struct operand_place at_indexed(enum reg base, enum reg index, unsigned scale_shift,
                                              int32_t displacement)
{
    return (struct operand_place){displacement, base, index, .scale_shift = scale_shift};
}

static inline struct operand_place at(enum reg base, int32_t displacement)
{
    return at_indexed(base, NO_REGISTER, 0, displacement);
}

/** The same place, counted from the running thread's record. */
static inline struct operand_place in_thread(struct operand_place place)
{
    place.segment = SEGMENT_GS;
    return place;
}

#define THREAD_FIELD(field) in_thread(at(NO_REGISTER, offsetof(struct engine_thread, field)))

void emit_bytes(struct emitter *code, const void *bytes, size_t count);
void emit_32(struct emitter *code, uint32_t value);
void emit_plain(struct emitter *code, uint8_t opcode);

/** For an opcode that has the register in its low bits. */
void emit_short(struct emitter *code, unsigned opcode, enum reg reg);

void emit(struct emitter *code, unsigned opcode, enum reg reg, struct operand_place place);
void emit_unary(struct emitter *code, unsigned opcode, struct operand_place place);
void emit_immediate(struct emitter *code, unsigned opcode, struct operand_place place,
                    int32_t value);

/** Loads any value, and leaves the flags alone. */
void emit_constant(struct emitter *code, enum reg reg, uint64_t value);

/** rorx of 32 bits, for which the processor must have BMI2. */
void emit_rotated_copy(struct emitter *code, enum reg to, enum reg from, uint8_t bits);

/** Jumps to code that has been written, in either area. */
void emit_jump_back(struct emitter *code, enum condition condition, const uint8_t *target);

/** A jump with a 32-bit distance. Returns its end, for emit_aim. */
uint8_t *emit_jump(struct emitter *code, enum condition condition);
void emit_aim(uint8_t *jump_end, const uint8_t *target);

/** Goes over to the cold area, for code that seldom runs, or back from it. */
void emit_switch_area(struct emitter *code);

/** Leaves the cache, with @departure as the reason. */
void emit_departure(struct emitter *code, uint32_t departure);
