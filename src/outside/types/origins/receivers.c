#include "types/origins/receivers.h"

#include "types/origins/fields.h"

enum {
    MOST_STEPS = 500, /* in one function */
    MOST_SLOTS = 16,
    DIRECT_CALL_BYTES = 5,
    LARGEST_VARIABLE_BYTES = 1 << 24,
};

/* A word of the frame, or a static one, that points into the block. */
struct flow_slot {
    uint64_t address, value;
};

/* One way through the function. A value is a made-up address, or 0 if it is unknown. */
struct flow_state {
    uint64_t pc;
    uint64_t registers[CFI_REGISTER_COUNT];
    struct flow_slot slots[MOST_SLOTS];
    uint32_t stepped; /* a bit for each register that a number has been added to */
    bool is_not_null; /* the flags are those of comparing the block's address with 0 */
};

struct flow_piece {
    Dwarf_Die variable;
    struct location_piece piece;
};

DEFINE_VECTOR(flow_state_vector, struct flow_state)
DEFINE_VECTOR(flow_piece_vector, struct flow_piece)

struct result_flow {
    struct block_trail *trail;
    struct described_file *file;
    struct range code;
    Dwarf_Die function;
    bool has_function, is_remote, has_returned;
    struct location_context context;

    struct flow_state state;
    struct file_instruction next;
    struct flow_piece_vector pieces; /* of the variables that are in scope there */
    struct flow_state_vector pending;
    struct map visited;
    struct type_vector pointers; /* each has an area, for whatever it points to */
};

/* The address of a memory operand. */
struct flow_address {
    uint64_t address;
    bool is_indexed; /* a register of unknown value is to be added */
};

void block_trail_deinit(struct block_trail *trail)
{
    block_receiver_vector_deinit(&trail->receivers);
}

bool block_trail_fits(const struct block_trail *trail, const struct type *type, uint64_t start)
{
    const struct allocation_facts *facts = trail->facts;
    return type_is_aggregate(type) && type->bytes &&
           facts->total_bytes == (start + type->bytes) * facts->total_blocks;
}

void block_trail_add(struct block_trail *trail, struct block_receiver receiver)
{
    if (!VECTOR_ANY(known, &trail->receivers,
                    known->type == receiver.type && known->start == receiver.start))
        block_receiver_vector_push(&trail->receivers, receiver);
    trail->is_settled |=
        block_trail_fits(trail, receiver.type, receiver.start) && receiver.start <= trail->offset;
}

static bool is_in_block(uint64_t value)
{
    return area_of(value) == AREA_BLOCK && value >= area_origin(AREA_BLOCK);
}

static bool is_in_frame(uint64_t address)
{
    return area_of(address) == AREA_FRAME || area_of(address) == AREA_LOWER_FRAME;
}

/* @pointer is the receiver's own type, or NULL. */
static void receive(struct result_flow *flow, struct type *pointer, uint64_t value)
{
    block_trail_add(flow->trail,
                    (struct block_receiver){pointer ? type_target(pointer) : NULL,
                                            value - area_origin(AREA_BLOCK), flow->is_remote});
}

static void add_pieces(struct result_flow *flow, Dwarf_Die *variable)
{
    Dwarf_Attribute attribute;
    struct variable_location location;
    if (!dwarf_attr(variable, DW_AT_location, &attribute) ||
        !location_evaluate(&attribute, &flow->context, &location))
        return;
    for (unsigned i = 0; i < location.count; i++)
        flow_piece_vector_push(&flow->pieces, (struct flow_piece){*variable, location.pieces[i]});
}

static void add_scope(struct result_flow *flow, Dwarf_Die *scope, unsigned depth)
{
    DIE_EACH_CHILD (child, scope) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
            add_pieces(flow, &child);
        else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
                 depth < DEEPEST_NESTING && dwarf_haspc(&child, flow->state.pc) == 1)
            add_scope(flow, &child, depth + 1);
    }
}

/* The pointer that a variable has @distance bytes into one of its pieces, or NULL. */
static struct type *pointer_in_piece(struct result_flow *flow, struct flow_piece *part,
                                     uint64_t distance, bool is_indexed)
{
    if (distance >= min_u64(part->piece.bytes, LARGEST_VARIABLE_BYTES))
        return NULL;
    struct type *type = described_file_type_of(flow->file, &part->variable);
    uint64_t offset = part->piece.offset + distance;
    return type && offset < type->bytes ? fields_find_pointer(type, offset, is_indexed) : NULL;
}

static void receive_in_piece(struct result_flow *flow, struct flow_piece *part, uint64_t distance,
                             uint64_t value)
{
    struct type *pointer =
        is_in_block(value) ? pointer_in_piece(flow, part, distance, false) : NULL;
    if (pointer)
        receive(flow, pointer, value);
}

static void look_at_variables(struct result_flow *flow)
{
    const struct flow_state *state = &flow->state;
    flow->pieces.count = 0;
    flow->context.file_pc = state->pc;
    if (flow->has_function)
        add_scope(flow, &flow->function, 0);
    VECTOR_EACH (part, &flow->pieces) {
        uint64_t where = part->piece.where;
        if (part->piece.kind == PIECE_REGISTER)
            receive_in_piece(flow, part, 0, state->registers[where]);
        else if (part->piece.kind == PIECE_CONSTANT)
            receive_in_piece(flow, part, 0, where);
        for (size_t i = 0; part->piece.kind == PIECE_MEMORY && i < MOST_SLOTS; i++)
            receive_in_piece(flow, part, state->slots[i].address - where, state->slots[i].value);
    }
}

/* The value of some @pointer, which may be NULL, to another object than the block. */
static uint64_t value_of_pointer(struct result_flow *flow, struct type *pointer)
{
    if (!pointer || AREA_FIRST_FREE + flow->pointers.count == AREA_COUNT)
        return 0;
    return area_origin(AREA_FIRST_FREE + type_vector_push(&flow->pointers, pointer));
}

/* The pointer that is declared to lie at an address, or NULL. */
static struct type *pointer_at_address(struct result_flow *flow, struct flow_address at)
{
    unsigned area = area_of(at.address);
    uint64_t offset = at.address - area_origin(area);
    if (area >= AREA_FIRST_FREE) {
        struct type *type = area - AREA_FIRST_FREE < flow->pointers.count
                                ? type_target(flow->pointers.items[area - AREA_FIRST_FREE])
                                : NULL;
        if (type && type->kind == TYPE_POINTER)
            return offset % 8 == 0 ? type : NULL;
        return offset < LARGEST_VARIABLE_BYTES ? fields_find_pointer(type, offset, at.is_indexed)
                                               : NULL;
    }
    Dwarf_Die global;
    if (area == AREA_STATIC && flow->has_function &&
        module_variable_before(flow->file->program.modules, offset, &global))
        add_pieces(flow, &global);
    struct type *found = NULL;
    VECTOR_EACH (part, &flow->pieces)
        if (!found && part->piece.kind == PIECE_MEMORY && area != AREA_NONE)
            found = pointer_in_piece(flow, part, at.address - part->piece.where, at.is_indexed);
    return found;
}

/* NULL unless @name is a general register, or a part of one. */
static uint64_t *register_of(struct result_flow *flow, ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
        return NULL;
    return &flow->state.registers[register_facts[whole - ZYDIS_REGISTER_RAX].dwarf_number];
}

/* A register that was loaded before the call is known only by the variable that it holds. */
static uint64_t read_base(struct result_flow *flow, ZydisRegister name)
{
    uint64_t *value = register_of(flow, name);
    if (!value)
        return 0;
    VECTOR_EACH (part, &flow->pieces)
        if (!*value && part->piece.kind == PIECE_REGISTER &&
            value == &flow->state.registers[part->piece.where])
            *value = value_of_pointer(flow, pointer_in_piece(flow, part, 0, false));
    return *value;
}

static struct flow_address find_address(struct result_flow *flow,
                                        const ZydisDecodedOperand *operand)
{
    const ZydisDecodedOperandMem *memory = &operand->mem;
    bool has_index = memory->index != ZYDIS_REGISTER_NONE;
    if (memory->segment == ZYDIS_REGISTER_FS || memory->segment == ZYDIS_REGISTER_GS)
        return (struct flow_address){0};
    uint64_t base = area_origin(AREA_STATIC);
    if (memory->base == ZYDIS_REGISTER_RIP)
        base += flow->state.pc + flow->next.form.length;
    else if (memory->base != ZYDIS_REGISTER_NONE)
        base = read_base(flow, memory->base);
    if (!base && has_index && memory->scale == 1)
        base = read_base(flow, memory->index);
    return (struct flow_address){base ? base + memory->disp.value : 0, has_index};
}

static uint64_t read_operand(struct result_flow *flow, const ZydisDecodedOperand *operand)
{
    if (operand->size != 64)
        return 0;
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        const uint64_t *value = register_of(flow, operand->reg.value);
        return value ? *value : 0;
    }
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return 0;
    struct flow_address at = find_address(flow, operand);
    for (size_t i = 0; at.address && !at.is_indexed && i < MOST_SLOTS; i++)
        if (flow->state.slots[i].address == at.address)
            return flow->state.slots[i].value;
    return value_of_pointer(flow, pointer_at_address(flow, at));
}

static void store(struct result_flow *flow, struct flow_address at, uint64_t bytes, uint64_t value)
{
    struct flow_slot *free_slot = NULL;
    for (struct flow_slot *slot = flow->state.slots; slot < flow->state.slots + MOST_SLOTS;
         slot++) {
        if (!at.is_indexed && slot->address < at.address + bytes && at.address < slot->address + 8)
            *slot = (struct flow_slot){0};
        if (!slot->address)
            free_slot = slot;
    }
    if (!is_in_block(value))
        return;
    struct type *pointer = pointer_at_address(flow, at);
    if (pointer || !is_in_frame(at.address))
        receive(flow, pointer, value);
    flow->trail->is_stored |= !is_in_frame(at.address);
    if (free_slot && !at.is_indexed &&
        (is_in_frame(at.address) || area_of(at.address) == AREA_STATIC))
        *free_slot = (struct flow_slot){at.address, value};
}

static void write_operand(struct result_flow *flow, const ZydisDecodedOperand *operand,
                          uint64_t value)
{
    if (operand->size != 64)
        value = 0;
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        store(flow, find_address(flow, operand), operand->size / 8, value);
    } else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        uint64_t *held = register_of(flow, operand->reg.value);
        if (held)
            *held = value;
    }
}

static void forget_results(struct result_flow *flow)
{
    for (unsigned i = 0; i < flow->next.form.operand_count; i++)
        if (flow->next.operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            write_operand(flow, &flow->next.operands[i], 0);
}

static void add_number(struct result_flow *flow, int64_t sign)
{
    const ZydisDecodedOperand *operands = flow->next.operands;
    uint64_t value =
        operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? read_operand(flow, &operands[0]) : 0;
    write_operand(flow, &operands[0], value ? value + sign * operands[1].imm.value.s : 0);
    if (is_in_block(value) && operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER)
        flow->state.stepped |=
            1U << (register_of(flow, operands[0].reg.value) - flow->state.registers);
}

/* A loop is followed once, so a pointer that steps through the block is not where it seems after.
 */
static void leave_loop(struct flow_state *state)
{
    for (unsigned i = 0; i < REGISTER_COUNT; i++)
        if (state->stepped >> i & 1)
            state->registers[i] = 0;
    state->stepped = 0;
}

static void move_stack_pointer(struct result_flow *flow, int64_t bytes)
{
    uint64_t *pointer = &flow->state.registers[CFI_RSP];
    *pointer = *pointer ? *pointer + bytes : 0;
}

/* Where the allocation has failed, a compiler uses its result for any null pointer that it needs.
 */
static bool compares_block_with_null(struct result_flow *flow)
{
    const ZydisDecodedOperand *operands = flow->next.operands;
    if (flow->next.form.mnemonic == ZYDIS_MNEMONIC_TEST)
        return operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
               is_in_block(read_operand(flow, &operands[0])) &&
               is_in_block(read_operand(flow, &operands[1]));
    return flow->next.form.mnemonic == ZYDIS_MNEMONIC_CMP &&
           operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && !operands[1].imm.value.u &&
           is_in_block(read_operand(flow, &operands[0]));
}

static void compute(struct result_flow *flow)
{
    const ZydisDecodedOperand *operands = flow->next.operands;
    const ZydisAccessedFlags *flags = flow->next.form.cpu_flags;
    if (flags && (flags->modified | flags->set_0 | flags->set_1 | flags->undefined))
        flow->state.is_not_null = compares_block_with_null(flow);
    switch (flow->next.form.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return write_operand(flow, &operands[0], read_operand(flow, &operands[1]));
    case ZYDIS_MNEMONIC_LEA: {
        struct flow_address at = find_address(flow, &operands[1]);
        return write_operand(flow, &operands[0], at.is_indexed ? 0 : at.address);
    }
    case ZYDIS_MNEMONIC_ADD:
        return add_number(flow, 1);
    case ZYDIS_MNEMONIC_SUB:
        return add_number(flow, -1);
    case ZYDIS_MNEMONIC_PUSH:
        return move_stack_pointer(flow, -8);
    case ZYDIS_MNEMONIC_POP:
        move_stack_pointer(flow, 8);
        return write_operand(flow, &operands[0], 0);
    default:
        return forget_results(flow);
    }
}

/* 0 unless the branch names its target. */
static uint64_t branch_target(const struct result_flow *flow)
{
    const ZydisDecodedOperand *operand = flow->next.operands;
    return operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE
               ? flow->state.pc + flow->next.form.length + operand->imm.value.s
               : 0;
}

/* The pointer that the function at @entry gets in rdi, or NULL. That register may also say where a
 * result goes, and a copy of a function that a compiler has specialised may lack parameters. */
static struct type *first_parameter(struct described_file *file, uint64_t entry)
{
    Dwarf_Die function;
    if (!entry || !described_file_function(file, entry, &function) ||
        type_is_aggregate(described_file_type_of(file, &function)))
        return NULL;
    DIE_EACH_CHILD (child, &function) {
        if (dwarf_tag(&child) != DW_TAG_formal_parameter)
            continue;
        Dwarf_Attribute attribute;
        Dwarf_Op *ops;
        size_t count;
        if (!dwarf_attr(&child, DW_AT_location, &attribute) ||
            dwarf_getlocation_addr(&attribute, entry, &ops, &count, 1) != 1 || count != 1 ||
            (ops->atom != DW_OP_reg0 + CFI_RDI && ops->atom != DW_OP_fbreg))
            return NULL;
        struct type *type = described_file_type_of(file, &child);
        return type && type->kind == TYPE_POINTER ? type : NULL;
    }
    return NULL;
}

/* The callee may be a constructor, or a function that fills in the block. Other scratch registers
 * are arguments too, or are kept by a compiler that knows what the callee leaves alone. */
static void make_call(struct result_flow *flow)
{
    uint64_t *registers = flow->state.registers;
    uint64_t first = registers[CFI_RDI];
    if (is_in_block(first))
        receive(flow, first_parameter(flow->file, branch_target(flow)), first);
    for (unsigned i = 0; i < REGISTER_COUNT; i++) {
        if (CFI_CALLEE_SAVED >> i & 1)
            continue;
        if (is_in_block(registers[i]) && registers[i] != first)
            receive(flow, NULL, registers[i]);
        registers[i] = 0;
    }
    flow->state.is_not_null = false;
}

/* The pointer that @function is declared to return, or NULL. */
static struct type *result_pointer(struct described_file *file, Dwarf_Die *function)
{
    struct type *result = described_file_type_of(file, function);
    return result && result->bytes == 8 ? fields_find_pointer(result, 0, false) : NULL;
}

/* A function that ends by jumping to the allocator is in no stack, but its caller names it. */
static void look_at_callee(struct result_flow *flow)
{
    const uint64_t following = flow->state.pc;
    Dwarf_Die callee;
    if (described_file_decode(flow->file, following - DIRECT_CALL_BYTES, &flow->next) &&
        flow->next.form.mnemonic == ZYDIS_MNEMONIC_CALL &&
        flow->next.form.length == DIRECT_CALL_BYTES &&
        flow->next.operands->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
        described_file_function(flow->file, following + flow->next.operands->imm.value.s, &callee))
        receive(flow, result_pointer(flow->file, &callee), flow->state.registers[CFI_RAX]);
}

static void give_result(struct result_flow *flow)
{
    uint64_t value = flow->state.registers[CFI_RAX];
    if (!is_in_block(value) ||
        (flow->has_function && !described_file_type_of(flow->file, &flow->function)))
        return;
    receive(flow, flow->has_function ? result_pointer(flow->file, &flow->function) : NULL, value);
    if (!flow->has_returned)
        flow->trail->returned = value - area_origin(AREA_BLOCK);
    flow->has_returned = true;
}

/* Returns where this way goes on, or 0. */
static uint64_t take_step(struct result_flow *flow)
{
    uint64_t following = flow->state.pc + flow->next.form.length, target = branch_target(flow);
    ZydisMnemonic mnemonic = flow->next.form.mnemonic;
    switch (flow->next.form.meta.category) {
    case ZYDIS_CATEGORY_CALL:
        make_call(flow);
        return following;
    case ZYDIS_CATEGORY_RET:
        give_result(flow);
        return 0;
    case ZYDIS_CATEGORY_UNCOND_BR:
        if (target && described_file_code_around(flow->file, target).start == target &&
            target != flow->code.start)
            make_call(flow);
        return target;
    case ZYDIS_CATEGORY_COND_BR:
        if (flow->state.is_not_null &&
            (mnemonic == ZYDIS_MNEMONIC_JZ || mnemonic == ZYDIS_MNEMONIC_JNZ))
            return mnemonic == ZYDIS_MNEMONIC_JZ ? following : target;
        flow_state_vector_push(&flow->pending, flow->state);
        flow->pending.items[flow->pending.count - 1].pc = target;
        if (target < following)
            leave_loop(&flow->state);
        return following;
    default:
        compute(flow);
        return mnemonic == ZYDIS_MNEMONIC_UD2 || mnemonic == ZYDIS_MNEMONIC_INT3 ? 0 : following;
    }
}

static bool has_block(const struct flow_state *state)
{
    bool is_found = false;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        is_found |= is_in_block(state->registers[i]);
    for (size_t i = 0; i < MOST_SLOTS; i++)
        is_found |= is_in_block(state->slots[i].value);
    return is_found;
}

/* Each instruction is taken once, on the first way that comes to it. */
static void follow_way(struct result_flow *flow)
{
    struct flow_state *state = &flow->state;
    while (!flow->trail->is_settled && range_contains(flow->code, state->pc) && has_block(state) &&
           flow->visited.count < MOST_STEPS && map_add(&flow->visited, state->pc, 0) &&
           described_file_decode(flow->file, state->pc, &flow->next)) {
        look_at_variables(flow);
        if (!flow->trail->is_settled)
            state->pc = take_step(flow);
    }
}

bool block_trail_follow(struct block_trail *trail, struct allocation_call call)
{
    struct result_flow flow = {trail, call.file, described_file_code_around(call.file, call.pc),
                               .is_remote = trail->is_stored, .state = {.pc = call.pc + 1}};
    flow.has_function = described_file_function(call.file, call.pc, &flow.function);
    flow.context = described_file_enter(
        call.file, call.pc, flow.has_function ? &flow.function : NULL, flow.state.registers);
    flow.state.registers[CFI_RAX] = area_origin(AREA_BLOCK) + trail->returned;
    look_at_callee(&flow);
    for (follow_way(&flow); flow.pending.count; follow_way(&flow))
        flow.state = flow.pending.items[--flow.pending.count];
    flow_piece_vector_deinit(&flow.pieces);
    flow_state_vector_deinit(&flow.pending);
    map_deinit(&flow.visited);
    type_vector_deinit(&flow.pointers);
    return flow.has_returned;
}
