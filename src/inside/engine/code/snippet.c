/* All that a snippet needs is borrowed before its first operation, so its paths agree on that
 * wherever they meet. */
#include "engine/code/snippet.h"

#include "base/invariant.h"
#include "engine/cache/cache.h"
#include "engine/code/lean.h"
#include "engine/code/liveness.h"
#include "engine/code/loans.h"

struct lowering {
    struct emitter *code;
    int8_t registers[SNIPPET_REGISTERS_MAX];
    bool keeps_flags;
    enum reg spare; /* for an addition to memory that keeps the flags, or for the counter */
    uint8_t *labels[SNIPPET_LABELS_MAX];
    /* References to labels that had not landed: the end of a jump, or a fault site. */
    struct forward_reference {
        uint8_t *jump_end;
        struct fault_site *site;
        uint8_t label;
    } forward[SNIPPET_OPS_MAX];
    unsigned forward_count;
    struct fault_site *open_site; /* from OPS_CATCH_ALL */
    const uint8_t *lean_return;   /* of the last lean call */
};

/* By width: with a register and a place, with a place and a register, and with a constant. */
struct opcode_forms {
    unsigned to_register, to_place, constant;
};

static const struct opcode_forms forms[] = {
    [OPS_MOVE] = {OP_LOAD, OP_STORE, OP_SET},
    [OPS_ADD] = {OP_ADD, OP_ADD_TO, OP_ADD_VALUE},
    [OPS_SUBTRACT] = {OP_SUB, OP_SUB_FROM, OP_SUB_VALUE},
    [OPS_AND] = {OP_AND, OP_AND_INTO, OP_AND_VALUE},
    [OPS_OR] = {OP_OR, OP_OR_INTO, OP_OR_VALUE},
    [OPS_FLIP_BIT] = {.constant = OP_FLIP_BIT},
    [OPS_MULTIPLY] = {OP_MULTIPLY},
    [OPS_SHIFT_LEFT] = {.constant = OP_SHIFT_LEFT},
    [OPS_SHIFT_RIGHT] = {.constant = OP_SHIFT_RIGHT},
    [OPS_ROTATE_RIGHT] = {.constant = OP_ROTATE_RIGHT},
};
static const struct opcode_forms compare_forms = {OP_CMP, OP_CMP_WITH, OP_CMP_VALUE};
static const struct opcode_forms test_forms = {OP_TEST, OP_TEST, OP_TEST_VALUE};

static const enum condition conditions[] = {
    [IS_EQUAL] = IF_EQUAL,         [IS_UNEQUAL] = IF_NOT_EQUAL, [IS_BELOW] = IF_BELOW,
    [IS_NOT_BELOW] = IF_NOT_BELOW, [IS_ABOVE] = IF_ABOVE,       [SHARES_BITS] = IF_NOT_EQUAL,
};

static int8_t real(const struct lowering *l, int8_t reg)
{
    return reg < REGISTER_COUNT ? reg : l->registers[reg - REGISTER_COUNT];
}

static struct operand_place place_of(const struct lowering *l, const struct op_value *value)
{
    if (value->kind == VALUE_COUNTER)
        return loans_counter_place(l->code);
    return (struct operand_place){value->number,
                                  real(l, value->base),
                                  real(l, value->index),
                                  value->scale_shift,
                                  value->is_in_thread ? SEGMENT_GS : 0,
                                  value->is_narrow,
                                  value->kind == VALUE_REGISTER};
}

static void lower_pair(struct lowering *l, const struct opcode_forms *opcodes, const struct op *op)
{
    const struct op_value *left = &op->values[0], *right = &op->values[1];
    unsigned bytes = min_u64(left->bytes, right->bytes);
    if (right->kind == VALUE_CONSTANT) {
        INVARIANT(bytes < 8 || right->number == (int32_t)right->number);
        emit_immediate(l->code, opcode_sized(opcodes->constant, bytes), place_of(l, left),
                       (int32_t)right->number);
    } else if (left->kind == VALUE_REGISTER) {
        emit(l->code, opcode_sized(opcodes->to_register, bytes), real(l, left->base),
             place_of(l, right));
    } else {
        struct operand_place source = place_of(l, right);
        INVARIANT(source.is_register || right->kind == VALUE_COUNTER);
        if (!source.is_register)
            emit(l->code, OP_LOAD | WIDE, l->spare, source);
        emit(l->code, opcode_sized(opcodes->to_place, bytes),
             source.is_register ? source.base : l->spare, place_of(l, left));
    }
}

static void lower_move(struct lowering *l, const struct op *op)
{
    const struct op_value *to = &op->values[0], *from = &op->values[1];
    if (to->kind == VALUE_REGISTER && from->kind == VALUE_CONSTANT)
        emit_constant(l->code, real(l, to->base), from->number);
    else if (to->kind == VALUE_REGISTER && from->bytes < 4)
        emit(l->code, from->bytes == 1 ? OP_LOAD_BYTE : OP_LOAD_WORD, real(l, to->base),
             place_of(l, from));
    else
        lower_pair(l, &forms[OPS_MOVE], op);
}

static void lower_address(struct lowering *l, const struct op *op)
{
    enum reg to = (uint8_t)real(l, op->values[0].base);
    struct operand_place place = place_of(l, &op->values[1]);
    if (op->values[1].kind == VALUE_COUNTER) {
        if (!place.is_register)
            emit(l->code, OP_LOAD | WIDE, to, place);
        place = at(place.is_register ? place.base : to, (int32_t)op->values[1].number);
    }
    if (place.base == NO_REGISTER && place.index == NO_REGISTER)
        emit_constant(l->code, to, place.displacement);
    else if (place.index == NO_REGISTER && !place.displacement && !place.is_narrow)
        emit(l->code, opcode_sized(OP_LOAD, op->values[0].bytes), to, in_register(place.base));
    else
        emit(l->code, opcode_sized(OP_LEA, op->values[0].bytes), to, place);
}

static void lower_addition(struct lowering *l, const struct op *op)
{
    const struct op_value *to = &op->values[0], *amount = &op->values[1];
    struct operand_place place = place_of(l, to);
    bool is_constant = amount->kind == VALUE_CONSTANT;
    if (is_constant && place.is_register) {
        emit(l->code, opcode_sized(OP_LEA, to->bytes), place.base,
             at(place.base, (int32_t)amount->number));
    } else if (l->keeps_flags) {
        emit(l->code, opcode_sized(OP_LOAD, to->bytes), l->spare, place);
        emit(l->code, OP_LEA | WIDE, l->spare, at(l->spare, (int32_t)amount->number));
        emit(l->code, opcode_sized(OP_STORE, to->bytes), l->spare, place);
    } else if (is_constant && (amount->number == 1 || amount->number == -1)) {
        emit_unary(l->code, opcode_sized(amount->number == 1 ? OP_INC : OP_DEC, to->bytes), place);
    } else {
        lower_pair(l, &forms[OPS_ADD], op);
    }
}

static void lower_jump(struct lowering *l, enum condition condition, unsigned label)
{
    if (l->labels[label])
        emit_jump_back(l->code, condition, l->labels[label]);
    else
        l->forward[l->forward_count++] =
            (struct forward_reference){emit_jump(l->code, condition), NULL, label};
}

static void lower_catch(struct lowering *l, const struct op *op)
{
    struct fault_site *site = cache_add_fault_site(l->code->next);
    l->forward[l->forward_count++] = (struct forward_reference){NULL, site, op->label};
    if (op->kind == OPS_CATCH_ALL)
        l->open_site = site;
}

static void push_place(struct emitter *code, struct operand_place place)
{
    if (place.is_register)
        emit_short(code, OP_PUSH, place.base);
    else
        emit_unary(code, OP_PUSH_PLACE, place);
}

/* The pushes and the call make a `struct lean_call`. */
static void lower_lean(struct lowering *l, const struct op *op)
{
    enum reg spare = (uint8_t)real(l, op->values[0].base);
    if (op->kind == OPS_ENTER_LEAN) {
        emit(l->code, OP_LOAD | WIDE, spare, in_register(RSP));
        emit(l->code, OP_LOAD | WIDE, RSP, THREAD_FIELD(lean_stack_top));
        push_place(l->code, place_of(l, &op->values[1]));
        push_place(l->code, loans_counter_place(l->code));
    } else {
        emit_plain(l->code, OP_CALL);
        emit_32(l->code, 0);
        emit_aim(l->code->next, cache_find_stepping_stone(op->values[1].number));
        l->lean_return = l->code->next;
        emit(l->code, OP_LOAD | WIDE, RSP, in_register(spare));
    }
}

static void lower_lean_data(struct lowering *l, const struct op *op)
{
    lower_jump(l, ALWAYS, op->label);
    INVARIANT(l->code->next <= LEAN_DATA_AFTER(l->lean_return));
    l->code->next = LEAN_DATA_AFTER(l->lean_return);
    emit_bytes(l->code, op->data, op->data_bytes);
}

static void close_site(struct lowering *l)
{
    if (l->open_site)
        TAKE(l->open_site)->end = cache_offset(l->code->next);
}

static void lower(struct lowering *l, const struct op *op)
{
    switch (op->kind) {
    case OPS_MOVE:
        lower_move(l, op);
        break;
    case OPS_ADDRESS:
        lower_address(l, op);
        break;
    case OPS_ADD:
        lower_addition(l, op);
        break;
    case OPS_LAND:
        l->labels[op->label] = l->code->next;
        break;
    case OPS_JUMP:
        lower_jump(l, ALWAYS, op->label);
        break;
    case OPS_JUMP_IF_NEGATIVE:
        lower_jump(l, IF_NEGATIVE, op->label);
        break;
    case OPS_BRANCH:
        lower_pair(l, op->test == SHARES_BITS ? &test_forms : &compare_forms, op);
        lower_jump(l, conditions[op->test], op->label);
        break;
    case OPS_CATCH:
    case OPS_CATCH_ALL:
        lower_catch(l, op);
        break;
    case OPS_ROTATE_COPY:
        emit_rotated_copy(l->code, (uint8_t)real(l, op->values[0].base),
                          (uint8_t)real(l, op->values[1].base), op->values[1].number);
        break;
    case OPS_READ_FS_BASE:
        emit_unary(l->code, OP_READ_FS_BASE, place_of(l, &op->values[0]));
        break;
    case OPS_SWITCH_AREA:
        close_site(l);
        emit_switch_area(l->code);
        break;
    case OPS_ENTER_LEAN:
    case OPS_CALL_LEAN:
        lower_lean(l, op);
        break;
    case OPS_LEAN_DATA:
        lower_lean_data(l, op);
        break;
    case OPS_CALL:
    case OPS_LEAVE:
        loans_call(l->code, op->function, op->data, op->data_bytes)->leaves = op->kind == OPS_LEAVE;
        break;
    default:
        lower_pair(l, &forms[op->kind], op);
    }
}

static void borrow(struct lowering *l, const struct ops *ops)
{
    struct emitter *code = l->code;
    /* The counter gives way if the snippet reads the program's value of its register. */
    bool is_counter_in_word =
        ops->adds_to_counter &&
        (!code->loans.holds_counter || ops->program_registers >> engine.counter_register & 1);
    bool adds = ops->adds_constants || is_counter_in_word;
    l->keeps_flags = !ops->needs_flags && adds && !loans_flags_are_free(code);
    if (!l->keeps_flags && (ops->needs_flags || adds))
        loans_take_flags(code);
    loans_recall(code, ops->program_registers);
    uint16_t taken = ops->program_registers | ops->kept_registers;
    for (unsigned i = 0; i < ops->register_count; i++) {
        l->registers[i] = loans_take_any(code, taken);
        taken |= 1 << l->registers[i];
    }
    bool needs_spare = l->keeps_flags || (ops->stores_counter && !code->loans.holds_counter);
    l->spare = needs_spare ? loans_take_any(code, taken) : NO_REGISTER;
}

void snippet_emit(const struct ops *ops)
{
    struct lowering l;
    l.code = ops->code;
    l.forward_count = 0;
    l.open_site = NULL;
    l.lean_return = NULL;
    __builtin_memset(l.labels, 0, sizeof l.labels);
    borrow(&l, ops);
    for (unsigned i = 0; i < ops->count; i++)
        lower(&l, &ops->list[i]);
    close_site(&l);
    for (unsigned i = 0; i < l.forward_count; i++) {
        const uint8_t *target = l.labels[l.forward[i].label];
        INVARIANT(target);
        if (l.forward[i].site)
            l.forward[i].site->resume = cache_offset(target);
        else
            emit_aim(l.forward[i].jump_end, target);
    }
}
