/* The code that a probe adds to the program: small operations on virtual registers.
 *
 * Operations are collected into a *snippet*, which runs between two of the program's instructions.
 * When it is finished, the engine finds real registers for it and sees to the flags, so the program
 * notices nothing. Virtual registers and labels last for one snippet. */
#pragma once

#include "engine/x86/decode.h"

struct ops;

enum op_value_kind {
    VALUE_CONSTANT,
    VALUE_REGISTER,
    VALUE_MEMORY,
    VALUE_COUNTER
};

/** Registers below REGISTER_COUNT are the program's, which a snippet may only read. */
struct op_value {
    int64_t number; /* the constant, or the displacement */
    int8_t base, index;
    uint8_t scale_shift, kind, bytes;
    bool is_in_thread, is_narrow;
};

struct op_label {
    uint8_t number;
};

/** Each changes its first operand, and is as wide as the narrower of the two. Both may not be
 *  memory. A register that is given fewer than 8 bytes by OPS_MOVE or OPS_ADDRESS, or 4 by any
 *  other, has zeros above them. */
enum op_kind {
    OPS_MOVE,
    OPS_ADDRESS, /* of the second operand */
    OPS_ADD,
    OPS_SUBTRACT,
    OPS_AND,
    OPS_OR,
    OPS_FLIP_BIT, /* of a register; the second operand is the bit's number */
    OPS_MULTIPLY, /* a register */
    OPS_SHIFT_LEFT,
    OPS_SHIFT_RIGHT,
    OPS_ROTATE_RIGHT,
    OPS_KINDS_OF_PROBES
};

/** Without sign. */
enum op_test {
    IS_EQUAL,
    IS_UNEQUAL,
    IS_BELOW,
    IS_NOT_BELOW,
    IS_ABOVE,
    SHARES_BITS
};

static inline struct op_value op_constant(int64_t number)
{
    return (struct op_value){number, NO_REGISTER, NO_REGISTER, .kind = VALUE_CONSTANT, .bytes = 8};
}

static inline struct op_value op_program_register(enum reg reg)
{
    return (struct op_value){0, reg, NO_REGISTER, .kind = VALUE_REGISTER, .bytes = 8};
}

/** The word at the probe's `counter_offset`, which is mostly kept in a register. A constant or a
 *  register can be added to it, and it can be the second operand with any first. */
static inline struct op_value op_counter(void)
{
    return (struct op_value){0, NO_REGISTER, NO_REGISTER, .kind = VALUE_COUNTER, .bytes = 8};
}

/** The sum of that and @offset, for OPS_ADDRESS. */
static inline struct op_value op_counter_plus(int32_t offset)
{
    struct op_value sum = op_counter();
    sum.number = offset;
    return sum;
}

/** The low @bytes of a register, or so many bytes of memory. */
static inline struct op_value op_sized(struct op_value value, unsigned bytes)
{
    value.bytes = bytes;
    return value;
}

/** The word at @offset from the register @base. */
static inline struct op_value op_at(struct op_value base, int64_t offset)
{
    return (struct op_value){offset, base.base, NO_REGISTER, .kind = VALUE_MEMORY, .bytes = 8};
}

static inline struct op_value op_indexed(struct op_value memory, struct op_value index,
                                         unsigned scale_shift)
{
    memory.index = index.base;
    memory.scale_shift = scale_shift;
    return memory;
}

/** The same place, counted from the probe's part of the running thread. */
static inline struct op_value op_in_thread(struct op_value memory)
{
    memory.number += THREAD_PROBE_OFFSET;
    memory.is_in_thread = true;
    return memory;
}

/** The word at @offset in the probe's part of the running thread. */
static inline struct op_value op_own(int64_t offset)
{
    return op_in_thread(op_at(op_constant(0), offset));
}

/** What an access without a segment goes to, for OPS_ADDRESS. */
static inline struct op_value op_place(struct operand_place place)
{
    return (struct op_value){place.displacement,          place.base,   place.index,
                             place.scale_shift,           VALUE_MEMORY, 8,
                             .is_narrow = place.is_narrow};
}

/** A member of the struct @type that the register @base points at. */
#define OP_MEMBER(base, type, member) \
    op_sized(op_at(base, offsetof(type, member)), sizeof(((type *)0)->member))

/** A member of the struct @type that the probe's part of a thread is. */
#define OP_OWN_MEMBER(type, member) op_in_thread(OP_MEMBER(op_constant(0), type, member))

/** A word of the running thread's own record. */
#define OP_THREAD_MEMBER(member) \
    op_own((int64_t)offsetof(struct engine_thread, member) - THREAD_PROBE_OFFSET)

/** A snippet is cheapest with no more of these than the probe's `register_count`. */
struct op_value ops_register(struct ops *ops);
void ops_put(struct ops *ops, enum op_kind kind, struct op_value to, struct op_value from);

/** Sets the register @to to the low half of the register @from, rotated right by @bits. */
void ops_put_rotated(struct ops *ops, struct op_value to, struct op_value from, unsigned bits);

/** Sets the register @to to the base of the program's %fs. */
void ops_read_fs_base(struct ops *ops, struct op_value to);

struct op_label ops_label(struct ops *ops);
void ops_land(struct ops *ops, struct op_label label);
void ops_jump(struct ops *ops, struct op_label label);
void ops_branch(struct ops *ops, struct op_value left, enum op_test test, struct op_value right,
                struct op_label label);

/** Straight after an OPS_ADD of a register to memory: jumps if the sum has its highest bit. */
void ops_jump_if_negative(struct ops *ops, struct op_label label);

/** The next operation may fault on its memory, and then the snippet goes on at @label. */
void ops_catch(struct ops *ops, struct op_label label);

/** The same for every operation up to the cold part of the snippet, or to its end. */
void ops_catch_all(struct ops *ops, struct op_label label);

/** What comes between these two seldom runs, and is kept out of the way. Only jumps lead there and
 *  back. */
void ops_begin_cold(struct ops *ops);
void ops_end_cold(struct ops *ops);

/** Calls @function with a copy of @data, in about 15 ns. It sees the program's registers, and may
 *  change them if it also changes rip or sets `leaves_block`. */
void ops_call(struct ops *ops, callout_function *function, const void *data, size_t bytes);

/** The same, but a side exit: the program goes on at rip, in whatever translation that then has. */
void ops_leave(struct ops *ops, callout_function *function, const void *data, size_t bytes);

typedef __attribute__((no_caller_saved_registers)) void lean_routine(void);

/** Calls @routine, in a few cycles: see code/lean.h. It is given the register @argument and the
 *  counter. The register @spare is changed. */
void ops_call_lean(struct ops *ops, lean_routine *routine, struct op_value argument,
                   struct op_value spare);

/** Straight after ops_call_lean: gives the routine a copy of @data too, and goes on at @label. */
void ops_jump_after_lean(struct ops *ops, struct op_label label, const void *data, size_t bytes);

/** Ends the snippet, as returning to the engine also does. */
void ops_finish(struct ops *ops);
