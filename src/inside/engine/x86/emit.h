/* Writes x86 code into the cache: a small assembler, and the loan of registers and flags.
 *
 * A borrowed register keeps the program's value in the thread's record. The engine puts it back
 * before an instruction that mentions it, and at the end of the block, so a probe never does; the
 * same goes for the flags. Where two paths of a probe's code meet, both must have borrowed the
 * same things, so borrow before branching; the sanitized build checks it. A probe's code must not
 * use the stack, and may fault only if it has a `skip_fault`. */
#pragma once

#include "engine/probe.h"

struct emitter {
    uint8_t *next;  /* where the next byte goes */
    uint8_t *other; /* the same, in the area that is not being written */
    uint16_t borrowed;
    uint16_t in_use; /* given out for the current instruction */
    bool flags_saved;
    const struct block_plan *plan;
    unsigned index; /* of the instruction that comes next */
};

/** An opcode of one or two bytes, the extension that stands in for a register, and modifiers.
 *  Operands have 32 bits unless it says otherwise. Any opcode with a ModRM byte can be spelt so. */
#define OPCODE_EXTENSION(digit) ((digit) << 16)
enum opcode {
    WIDE = 1 << 20, /* 64 bits */
    WORD = 1 << 21, /* 16 bits */
    BYTE = 1 << 22, /* for an opcode that takes a byte register */
    LOCKED_OPCODE = 1 << 23,
    IMMEDIATE_8 = 1 << 24,

    /* For emit(): the register is changed, or compared with the place. */
    OP_LOAD = 0x8b,
    OP_LOAD_WORD = 0x0fb7,
    OP_LEA = 0x8d,
    OP_ADD = 0x03,
    OP_SUB = 0x2b,
    OP_CMP = 0x3b,
    OP_TEST = 0x85,
    OP_MULTIPLY = 0x0faf,
    /* For emit(): the place is changed. */
    OP_STORE = 0x89,
    OP_ADD_TO = 0x01,
    OP_SUB_FROM = 0x29,
    /* For emit_unary(). */
    OP_INC = 0xff | OPCODE_EXTENSION(0),
    OP_DEC = 0xff | OPCODE_EXTENSION(1),
    OP_JUMP_TO = 0xff | OPCODE_EXTENSION(4),
    OP_SET_IF = 0x0f90 | BYTE, /* plus a condition */
    /* For emit_immediate(). */
    OP_SET = 0xc7,
    OP_SET_BYTE = 0xc6 | IMMEDIATE_8 | BYTE,
    OP_ADD_VALUE = 0x81 | OPCODE_EXTENSION(0),
    OP_AND_VALUE = 0x81 | OPCODE_EXTENSION(4),
    OP_CMP_VALUE = 0x81 | OPCODE_EXTENSION(7),
    OP_CMP_BYTE = 0x80 | OPCODE_EXTENSION(7) | IMMEDIATE_8 | BYTE,
    OP_TEST_BYTE = 0xf6 | IMMEDIATE_8 | BYTE,
    OP_SET_BIT = 0x0fba | OPCODE_EXTENSION(5) | IMMEDIATE_8,
    OP_SHIFT_LEFT = 0xc1 | OPCODE_EXTENSION(4) | IMMEDIATE_8,
    OP_SHIFT_RIGHT = 0xc1 | OPCODE_EXTENSION(5) | IMMEDIATE_8,
};

/** As in the opcode of a conditional jump. */
enum condition {
    IF_BELOW = 2,
    IF_NOT_BELOW,
    IF_EQUAL,
    IF_NOT_EQUAL,
    IF_NOT_ABOVE,
    IF_ABOVE,
    IF_NEGATIVE,
    IF_NOT_NEGATIVE,
    ALWAYS = 16,
};

enum {
    BRANCH_BYTES = 6,
    /* The parts of a ModRM byte. */
    MODRM_REGISTER_FIELD = 0x38,
    MODRM_HAS_SIB = 4,
    MODRM_BASE_PLUS_32_BITS = 0x80,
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

/** @offset bytes, plus @base unless that is NO_REGISTER, into the probe's part of the thread. */
static inline struct operand_place in_probe_area(enum reg base, int32_t offset)
{
    return in_thread(at(base, THREAD_PROBE_OFFSET + offset));
}

void emit_bytes(struct emitter *code, const void *bytes, size_t count);
void emit(struct emitter *code, unsigned opcode, enum reg reg, struct operand_place place);
void emit_unary(struct emitter *code, unsigned opcode, struct operand_place place);
void emit_immediate(struct emitter *code, unsigned opcode, struct operand_place place,
                    int32_t value);

/** Loads any value, and leaves the flags alone. */
void emit_constant(struct emitter *code, enum reg reg, uint64_t value);

/** Loads the address that an access's @place stands for, and leaves the flags alone. */
void emit_address(struct emitter *code, enum reg reg, struct operand_place place);

/** A point in the code, and what is borrowed there. Two that a jump joins must agree on that. */
struct code_point {
    uint8_t *address;
    uint16_t borrowed;
    bool flags_saved;
};

static inline struct code_point emit_here(const struct emitter *code)
{
    return (struct code_point){code->next, code->borrowed, code->flags_saved};
}

/** Jumps to an earlier point in either area. */
void emit_jump_back(struct emitter *code, enum condition condition, struct code_point target);

/** Jumps to wherever the result is passed to emit_land. */
struct code_point emit_jump(struct emitter *code, enum condition condition);
void emit_land(struct emitter *code, struct code_point jump);

/** Whether @bytes are what emit_jump writes for @condition, which is BRANCH_BYTES long. */
bool emit_is_branch(const uint8_t *bytes, enum condition condition);

/** Goes over to the cold area, for code that seldom runs, or back from it. */
void emit_switch_area(struct emitter *code);

/** Borrows a register other than rax that the next instruction does not mention, and that was not
 *  given out for it before. */
enum reg emit_scratch(struct emitter *code);

/** Borrows that very register. After this, emit_address cannot rely on it. */
void emit_borrow(struct emitter *code, enum reg reg);

/** Lets the code that follows change the flags. It may destroy a value in a borrowed rax. */
void emit_borrow_flags(struct emitter *code);

/** Calls @function with a copy of @data, in about 20 ns. Borrowed registers keep their values,
 *  which it finds and may change in `spills`. Borrowed flags do not. */
void emit_callout(struct emitter *code, callout_function *function, const void *data, size_t bytes);

/* For the translator. */

/** Gives back those of @registers that are borrowed. */
void emit_restore(struct emitter *code, uint16_t registers);
void emit_restore_flags(struct emitter *code);

/** Leaves the cache, with @departure as the reason. */
void emit_departure(struct emitter *code, uint32_t departure);

/** What follows the jump that emit_callout makes. The code goes on after the data. */
struct callout {
    callout_function *function;
    uint64_t rip;
    uint16_t borrowed, data_bytes;
    bool flags_saved;
    uint64_t data[];
};
