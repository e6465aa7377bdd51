#include "types/dwarf/location.h"

#include "arch/x86_64/registers.h"

/* The descriptions that name storage never need more than one value on DWARF's stack. */
struct location_evaluation {
    Dwarf_Attribute *attribute;
    const struct location_context *context;
    struct variable_location *location;
    struct location_piece piece;
    bool has_value, is_lost;
};

static void push(struct location_evaluation *state, uint64_t value, bool is_known)
{
    state->is_lost |= state->has_value || !is_known;
    state->has_value = true;
    state->piece.where = value;
}

static bool is_known(const struct location_context *context, uint64_t number)
{
    return number < REGISTER_COUNT && context->known_registers >> number & 1;
}

static void push_register(struct location_evaluation *state, uint64_t number, uint64_t offset)
{
    bool known = is_known(state->context, number);
    push(state, known ? state->context->registers[number] + offset : 0, known);
}

static void name_register(struct location_evaluation *state, uint64_t number)
{
    push(state, number, is_known(state->context, number));
    state->piece.kind = PIECE_REGISTER;
}

/* An entry of .debug_addr. */
static void push_indexed(struct location_evaluation *state, const Dwarf_Op *op, uint64_t bias)
{
    Dwarf_Attribute entry;
    Dwarf_Addr value = 0;
    bool found = dwarf_getlocation_attr(state->attribute, op, &entry) == 0 &&
                 (dwarf_formaddr(&entry, &value) == 0 || dwarf_formudata(&entry, &value) == 0);
    push(state, value + bias, found);
}

static void end_piece(struct location_evaluation *state, uint64_t bytes)
{
    struct variable_location *location = state->location;
    state->piece.bytes = bytes;
    if (state->has_value && !state->is_lost && location->count < MOST_PIECES)
        location->pieces[location->count++] = state->piece;
    state->piece = (struct location_piece){.offset = state->piece.offset + bytes};
    state->has_value = state->is_lost = false;
}

static void operate(struct location_evaluation *state, const Dwarf_Op *op)
{
    const struct location_context *context = state->context;
    switch (op->atom) {
    case DW_OP_addr:
        return push(state, op->number + context->bias, true);
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        return push_indexed(state, op, context->bias);
    case DW_OP_constx:
    case DW_OP_GNU_const_index:
        return push_indexed(state, op, 0);
    case DW_OP_const1u ... DW_OP_consts:
        return push(state, op->number, true);
    case DW_OP_lit0 ... DW_OP_lit31:
        return push(state, op->atom - DW_OP_lit0, true);
    case DW_OP_reg0 ... DW_OP_reg31:
        return name_register(state, op->atom - DW_OP_reg0);
    case DW_OP_breg0 ... DW_OP_breg31:
        return push_register(state, op->atom - DW_OP_breg0, op->number);
    case DW_OP_fbreg:
        return push(state, context->frame_base + op->number, context->frame_base);
    case DW_OP_call_frame_cfa:
        return push(state, context->cfa, context->cfa);
    case DW_OP_plus_uconst:
        state->piece.where += op->number;
        return;
    case DW_OP_deref:
        state->piece.where = context->target ? target_word(context->target, state->piece.where) : 0;
        state->is_lost |= !state->piece.where;
        return;
    case DW_OP_form_tls_address:
    case DW_OP_GNU_push_tls_address:
        state->piece.where += context->thread_block;
        state->location->is_thread_local = true;
        return;
    case DW_OP_stack_value:
        state->piece.kind = PIECE_CONSTANT;
        return;
    case DW_OP_piece:
        return end_piece(state, op->number);
    case DW_OP_bit_piece:
        state->is_lost = true;
        return end_piece(state, op->number / 8);
    default:
        state->is_lost = true;
    }
}

bool location_evaluate(Dwarf_Attribute *attribute, const struct location_context *context,
                       struct variable_location *out)
{
    Dwarf_Op *ops;
    size_t count;
    out->count = 0;
    out->is_thread_local = false;
    if (dwarf_getlocation_addr(attribute, context->file_pc, &ops, &count, 1) != 1)
        return false;
    struct location_evaluation state = {
        .attribute = attribute, .context = context, .location = out};
    for (size_t i = 0; i < count; i++) {
        /* LLVM has no other way to add a negative number, as it does for a frame's base. */
        if (ops[i].atom == DW_OP_consts && i + 1 < count && ops[i + 1].atom == DW_OP_plus)
            state.piece.where += ops[i++].number;
        else
            operate(&state, &ops[i]);
    }
    end_piece(&state, UINT32_MAX);
    return out->count > 0;
}

void location_enter_frame(struct location_context *context, const struct target_frame *frame)
{
    context->registers = frame->registers;
    context->known_registers =
        frame->is_interrupted ? (1U << REGISTER_COUNT) - 1 : CFI_CALLEE_SAVED;
    context->file_pc = frame->pc - context->bias;
    context->cfa = frame->stack.end > frame->stack.start ? frame->stack.end : 0;
}

void location_enter_function(struct location_context *context, Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    struct variable_location base;
    if (!dwarf_attr(function, DW_AT_frame_base, &attribute) ||
        !location_evaluate(&attribute, context, &base))
        return;
    const struct location_piece *piece = base.pieces;
    context->frame_base =
        piece->kind == PIECE_REGISTER ? context->registers[piece->where] : piece->where;
}
