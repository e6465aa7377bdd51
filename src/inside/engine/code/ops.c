#include <string.h>

#include "base/invariant.h"
#include "engine/code/snippet.h"
#include "engine/x86/cpuid.h"

void snippet_begin(struct ops *ops, struct emitter *code)
{
    __builtin_memset(ops, 0, offsetof(struct ops, list));
    ops->code = code;
}

void ops_finish(struct ops *ops)
{
    if (!ops->count)
        return;
    uint16_t kept_registers = ops->kept_registers;
    snippet_emit(ops);
    snippet_begin(ops, ops->code);
    ops->kept_registers = kept_registers;
}

static struct op *add(struct ops *ops, unsigned kind)
{
    INVARIANT(ops->count < SNIPPET_OPS_MAX);
    struct op *op = &ops->list[ops->count++];
    op->kind = kind;
    return op;
}

static void note_read(struct ops *ops, int reg)
{
    if (reg != NO_REGISTER && reg < REGISTER_COUNT)
        ops->program_registers |= 1 << reg;
}

static struct op *add_with(struct ops *ops, unsigned kind, struct op_value left,
                           struct op_value right)
{
    struct op *op = add(ops, kind);
    op->values[0] = left;
    op->values[1] = right;
    for (unsigned i = 0; i < 2; i++) {
        note_read(ops, op->values[i].base);
        note_read(ops, op->values[i].index);
    }
    return op;
}

struct op_value ops_register(struct ops *ops)
{
    INVARIANT(ops->register_count < SNIPPET_REGISTERS_MAX);
    return op_program_register(REGISTER_COUNT + ops->register_count++);
}

void ops_put(struct ops *ops, enum op_kind kind, struct op_value to, struct op_value from)
{
    INVARIANT(to.kind >= VALUE_MEMORY || to.base >= REGISTER_COUNT);
    add_with(ops, kind, to, from);
    ops->stores_counter |= to.kind == VALUE_MEMORY && from.kind == VALUE_COUNTER;
    if (to.kind == VALUE_COUNTER && from.kind == VALUE_CONSTANT)
        ops->adds_to_counter = true;
    else if (kind == OPS_ADD && from.kind == VALUE_CONSTANT)
        ops->adds_constants = true;
    else if (kind != OPS_MOVE && kind != OPS_ADDRESS)
        ops->needs_flags = true;
}

void ops_put_rotated(struct ops *ops, struct op_value to, struct op_value from, unsigned bits)
{
    if (cpuid_has_bmi2()) {
        from.number = bits;
        add_with(ops, OPS_ROTATE_COPY, to, from);
        return;
    }
    ops_put(ops, OPS_MOVE, op_sized(to, 4), from);
    ops_put(ops, OPS_ROTATE_RIGHT, op_sized(to, 4), op_constant(bits));
}

void ops_read_fs_base(struct ops *ops, struct op_value to)
{
    add_with(ops, OPS_READ_FS_BASE, to, op_constant(0));
}

struct op_label ops_label(struct ops *ops)
{
    INVARIANT(ops->label_count < SNIPPET_LABELS_MAX);
    return (struct op_label){ops->label_count++};
}

void ops_land(struct ops *ops, struct op_label label)
{
    add(ops, OPS_LAND)->label = label.number;
}

void ops_jump(struct ops *ops, struct op_label label)
{
    add(ops, OPS_JUMP)->label = label.number;
}

void ops_jump_if_negative(struct ops *ops, struct op_label label)
{
    add(ops, OPS_JUMP_IF_NEGATIVE)->label = label.number;
}

void ops_branch(struct ops *ops, struct op_value left, enum op_test test, struct op_value right,
                struct op_label label)
{
    struct op *op = add_with(ops, OPS_BRANCH, left, right);
    op->test = test;
    op->label = label.number;
    ops->needs_flags = true;
}

void ops_catch(struct ops *ops, struct op_label label)
{
    add(ops, OPS_CATCH)->label = label.number;
}

void ops_catch_all(struct ops *ops, struct op_label label)
{
    add(ops, OPS_CATCH_ALL)->label = label.number;
}

void ops_begin_cold(struct ops *ops)
{
    add(ops, OPS_SWITCH_AREA);
}

void ops_end_cold(struct ops *ops)
{
    add(ops, OPS_SWITCH_AREA);
}

static void add_call(struct ops *ops, unsigned kind, callout_function *function, const void *data,
                     size_t bytes)
{
    INVARIANT(ops->data_bytes + bytes <= SNIPPET_DATA_BYTES_MAX);
    struct op *op = add(ops, kind);
    op->function = function;
    op->data = memcpy(ops->data + ops->data_bytes, data, bytes);
    op->data_bytes = bytes;
    ops->data_bytes += bytes;
}

void ops_call(struct ops *ops, callout_function *function, const void *data, size_t bytes)
{
    add_call(ops, OPS_CALL, function, data, bytes);
}

void ops_leave(struct ops *ops, callout_function *function, const void *data, size_t bytes)
{
    add_call(ops, OPS_LEAVE, function, data, bytes);
}

void ops_call_lean(struct ops *ops, lean_routine *routine, struct op_value argument,
                   struct op_value spare)
{
    add_with(ops, OPS_ENTER_LEAN, spare, argument);
    add_with(ops, OPS_CALL_LEAN, spare, op_constant((intptr_t)routine));
    ops->needs_flags = true;
}

void ops_jump_after_lean(struct ops *ops, struct op_label label, const void *data, size_t bytes)
{
    add_call(ops, OPS_LEAN_DATA, NULL, data, bytes);
    ops->list[ops->count - 1].label = label.number;
}
