#include "unwind/step.h"

#include <dwarf.h>

#include "base/cursor.h"
#include "unwind/stack_memory.h"

/* The operations are those that compilers, linkers and hand-written assembly put in .eh_frame.
 * Any other one breaks the stack there. */
struct cfi_evaluation {
    struct cursor in;
    uint64_t stack[16];
    unsigned depth;
};

static bool read_word(struct unwind_frame *frame, uint64_t address, uint64_t *out)
{
    return frame->other ? frame->other->read(frame->other->context, address, out)
                        : stack_memory_read(&frame->readable, address, out);
}

static void push(struct cfi_evaluation *state, uint64_t value)
{
    state->in.failed |= state->depth == ARRAY_COUNT(state->stack);
    if (!state->in.failed)
        state->stack[state->depth++] = value;
}

static uint64_t pop(struct cfi_evaluation *state)
{
    state->in.failed |= state->depth == 0;
    return state->in.failed ? 0 : state->stack[--state->depth];
}

static uint64_t combine(struct cfi_evaluation *state, uint8_t opcode)
{
    uint64_t right = pop(state), left = pop(state);
    switch (opcode) {
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_shl:
        return right < 64 ? left << right : 0;
    case DW_OP_ge:
        return (int64_t)left >= (int64_t)right;
    default:
        state->in.failed = true;
        return 0;
    }
}

static void operate(struct cfi_evaluation *state, struct unwind_frame *frame, uint8_t opcode)
{
    struct cursor *in = &state->in;
    uint64_t value = 0;
    if (opcode >= DW_OP_lit0 && opcode <= DW_OP_lit31) {
        value = opcode - DW_OP_lit0;
    } else if (opcode >= DW_OP_breg0 && opcode < DW_OP_breg0 + CFI_REGISTER_COUNT) {
        value = frame->registers[opcode - DW_OP_breg0] + cursor_signed_varint(in);
    } else if (opcode >= DW_OP_const1u && opcode <= DW_OP_const8s) {
        unsigned bytes = 1U << (opcode - DW_OP_const1u) / 2, spare_bits = 64 - 8 * bytes;
        value = cursor_fixed(in, bytes);
        if ((opcode - DW_OP_const1u) % 2)
            value = (int64_t)(value << spare_bits) >> spare_bits;
    } else if (opcode == DW_OP_constu) {
        value = cursor_varint(in);
    } else if (opcode == DW_OP_consts) {
        value = cursor_signed_varint(in);
    } else if (opcode == DW_OP_plus_uconst) {
        value = pop(state);
        value += cursor_varint(in);
    } else if (opcode == DW_OP_deref) {
        if (!read_word(frame, pop(state), &value))
            in->failed = true;
    } else if (opcode == DW_OP_drop) {
        pop(state);
        return;
    } else {
        value = combine(state, opcode);
    }
    push(state, value);
}

static bool evaluate(struct unwind_frame *frame, const struct cfi_rule *rule, uint64_t frame_base,
                     uint64_t *out)
{
    struct cfi_evaluation state = {
        cursor_over(rule->expression, rule->expression_bytes), {frame_base}, 1};
    while (!state.in.failed && cursor_remaining(&state.in))
        operate(&state, frame, cursor_fixed(&state.in, 1));
    *out = pop(&state);
    return !state.in.failed;
}

/* Leaves @value as it is if the rule says that it is unchanged. */
static bool apply(struct unwind_frame *frame, const struct cfi_rule *rule, uint64_t frame_base,
                  uint64_t *value)
{
    switch (rule->how) {
    case CFI_UNDEFINED:
        *value = 0;
        return true;
    case CFI_AT_OFFSET:
        return read_word(frame, frame_base + rule->offset, value);
    case CFI_IS_OFFSET:
        *value = frame_base + rule->offset;
        return true;
    case CFI_IS_REGISTER:
        *value = frame->registers[rule->base] + rule->offset;
        return true;
    case CFI_AT_EXPRESSION:
        return evaluate(frame, rule, frame_base, value) && read_word(frame, *value, value);
    case CFI_IS_EXPRESSION:
        return evaluate(frame, rule, frame_base, value);
    default:
        return true;
    }
}

enum unwind_result unwind_step(struct unwind_frame *frame, const struct cfi_row *row)
{
    if (row->registers[CFI_RIP].how == CFI_UNDEFINED)
        return UNWIND_OUTERMOST;
    uint64_t frame_base = 0, caller[CFI_REGISTER_COUNT];
    if (!apply(frame, &row->frame_base, 0, &frame_base))
        return UNWIND_BROKEN;
    for (unsigned i = 0; i < CFI_REGISTER_COUNT; i++) {
        caller[i] = i == CFI_RSP ? frame_base : frame->registers[i];
        if (!apply(frame, &row->registers[i], frame_base, &caller[i]))
            return UNWIND_BROKEN;
    }
    /* Only a signal can have come from a stack at a lower address. */
    if (!row->is_signal_frame && caller[CFI_RSP] <= frame->registers[CFI_RSP])
        return UNWIND_BROKEN;
    if (!caller[CFI_RIP])
        return UNWIND_OUTERMOST;
    __builtin_memcpy(frame->registers, caller, sizeof caller);
    frame->interrupted = row->is_signal_frame;
    return UNWIND_STEPPED;
}
