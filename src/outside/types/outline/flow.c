/* Follows where each pointer of a function comes from, along all ways through it. */
#include "types/outline/study.h"

enum {
    CALLER_SAVED = 1 << RAX | 1 << RCX | 1 << RDX | 1 << RSI | 1 << RDI | 15 << R8,
    LARGEST_LIMIT = 1 << 20,
};

static const struct traced_value any_number = {.kind = TRACED_NUMBER},
                                 opaque = {.kind = TRACED_OPAQUE}, lost = {.kind = TRACED_LOST};

static bool is_number(struct traced_value value)
{
    return value.kind == TRACED_ZERO || value.kind == TRACED_NUMBER;
}

static unsigned value_count(const struct function_study *study)
{
    return REGISTER_COUNT + study->slot_count;
}

static struct traced_value base_at(int64_t offset)
{
    return (struct traced_value){offset, .kind = TRACED_FRAME, .is_base = true};
}

static struct traced_value limited(int64_t limit)
{
    return (struct traced_value){limit > 0 && limit < LARGEST_LIMIT ? limit : 0,
                                 .kind = TRACED_NUMBER};
}

/* A pointer that may also be null still has its anchor. */
static struct traced_value merge(struct traced_value a, struct traced_value b)
{
    if (a.kind <= TRACED_ZERO || b.kind <= TRACED_ZERO)
        return a.kind > b.kind ? a : b;
    if (a.kind == TRACED_NUMBER && b.kind == TRACED_NUMBER)
        return a.anchor == b.anchor && a.offset == b.offset ? a : any_number;
    if (a.kind != b.kind || a.anchor != b.anchor || a.is_base != b.is_base)
        return a.kind > TRACED_ROOT || b.kind > TRACED_ROOT ? lost : opaque;
    a.varies |= b.varies || a.offset != b.offset;
    a.offset = a.varies ? 0 : a.offset;
    a.is_taken &= b.is_taken;
    a.is_adjusted &= b.is_adjusted;
    return a;
}

static struct traced_value varied(struct traced_value value)
{
    value.varies = true;
    value.offset = 0;
    return value;
}

static struct traced_value plus_constant(struct traced_value value, int64_t constant)
{
    if (value.kind <= TRACED_NUMBER)
        return (struct traced_value){.offset = (int32_t)constant, .kind = TRACED_NUMBER};
    if (value.kind == TRACED_OPAQUE || value.kind == TRACED_LOST)
        return value;
    if (value.is_base) {
        value.anchor += constant;
        value.is_base = false;
    } else if (!value.varies && __builtin_add_overflow(value.offset, constant, &value.offset)) {
        return lost;
    }
    return value;
}

/* Of two roots, the first is taken for the pointer. If it is not, it leads to no object. */
static struct traced_value plus(struct traced_value a, struct traced_value b)
{
    if (a.kind == TRACED_LOST || b.kind == TRACED_LOST ||
        (traced_is_pointer(a) && traced_is_pointer(b)))
        return lost;
    if (traced_is_pointer(a) || traced_is_pointer(b))
        return varied(traced_is_pointer(a) ? a : b);
    if (is_number(a) && is_number(b))
        return any_number;
    if (a.kind == TRACED_ROOT && (is_number(b) || b.kind == TRACED_ROOT))
        return varied(a);
    return b.kind == TRACED_ROOT && is_number(a) ? varied(b) : opaque;
}

/* An optimiser may reach one array by a pointer into another and the distance between them. */
static struct traced_value minus(const struct function_study *study, struct traced_value a,
                                 struct traced_value b)
{
    if (is_number(b))
        return plus(a, any_number);
    if (traced_is_pointer(a) && a.kind == b.kind && a.anchor == b.anchor)
        return any_number;
    if (a.kind == TRACED_LOST || b.kind > TRACED_ROOT)
        return study->is_optimised ? lost : opaque;
    return is_number(a) && !study->is_optimised ? any_number : opaque;
}

static bool is_fixed_address(const struct function_study *study, int64_t number)
{
    return study->module->elf->type == ET_EXEC && range_contains(study->module->data, number);
}

static struct traced_value global_at(int64_t address)
{
    return (struct traced_value){address, .kind = TRACED_GLOBAL};
}

struct traced_value flow_address(const struct function_study *study,
                                 const struct traced_state *state,
                                 const struct listed_operand *operand)
{
    if (operand->is_odd)
        return opaque;
    bool is_global = operand->is_relative || is_fixed_address(study, operand->number);
    struct traced_value sum = is_global ? global_at(operand->number) : any_number;
    if (operand->reg != NO_REGISTER)
        sum = is_global ? plus(sum, state->values[operand->reg]) : state->values[operand->reg];
    if (operand->index != NO_REGISTER) {
        struct traced_value index = state->values[operand->index];
        sum = plus(sum, operand->scale > 1 && index.kind <= TRACED_ROOT ? any_number
                        : operand->scale > 1                            ? lost
                                                                        : index);
    }
    return is_global ? sum : plus_constant(sum, operand->number);
}

/* The anchor of a root is the latest value from its place, so older ones lose it. */
static struct traced_value new_root(const struct function_study *study, struct traced_state *state,
                                    enum traced_kind kind, uint64_t pc, unsigned number)
{
    struct traced_value root = {(int64_t)pc * ROOTS_AT_ONCE + number, .kind = kind};
    for (unsigned i = 0; i < value_count(study); i++)
        if (state->values[i].kind == kind && state->values[i].anchor == root.anchor)
            state->values[i] = kind == TRACED_ROOT ? opaque : lost;
    return root;
}

static bool is_fixed_in_frame(struct traced_value address)
{
    return address.kind == TRACED_FRAME && !address.varies;
}

static struct traced_value load(const struct function_study *study, struct traced_state *state,
                                const struct listed_instruction *instruction)
{
    const struct listed_operand *operand = instruction->operands + 1;
    struct traced_value address = flow_address(study, state, operand);
    if (is_fixed_in_frame(address)) {
        int64_t offset = address.anchor + address.offset;
        for (unsigned i = 0; i < study->slot_count; i++)
            if (study->slots[i] == offset)
                return state->values[REGISTER_COUNT + i];
        const struct frame_variable *variable = variables_at(study, offset);
        if (variable && variable->is_scalar && !variable->is_pointer && !study->is_optimised &&
            !study->is_cxx)
            return any_number;
    }
    return operand->is_odd ? opaque
                           : new_root(study, state, TRACED_ROOT, instruction->pc, LOADED_ROOT);
}

static struct traced_value source_of(const struct function_study *study, struct traced_state *state,
                                     const struct listed_instruction *instruction)
{
    const struct listed_operand *operand = instruction->operands + 1;
    if (operand->type == LISTED_NUMBER)
        return is_fixed_address(study, operand->number) ? global_at(operand->number)
               : operand->number                        ? limited(operand->number)
                                 : (struct traced_value){.kind = TRACED_ZERO};
    if (operand->bytes != 8)
        return any_number;
    if (operand->type == LISTED_MEMORY)
        return load(study, state, instruction);
    return operand->type == LISTED_REGISTER ? state->values[operand->reg] : opaque;
}

static void store(const struct function_study *study, struct traced_state *state,
                  const struct listed_instruction *instruction)
{
    const struct listed_operand *to = instruction->operands, *from = to + 1;
    struct traced_value address = flow_address(study, state, to);
    int64_t offset = address.anchor + address.offset;
    for (unsigned i = 0; is_fixed_in_frame(address) && i < study->slot_count; i++) {
        struct traced_value *slot = &state->values[REGISTER_COUNT + i];
        if (study->slots[i] >= offset + to->bytes || study->slots[i] + 8 <= offset)
            continue;
        bool is_whole = study->slots[i] == offset && to->bytes == 8;
        bool adds = instruction->mnemonic == ZYDIS_MNEMONIC_ADD;
        if (is_whole && instruction->mnemonic == ZYDIS_MNEMONIC_MOV)
            *slot = source_of(study, state, instruction);
        else if (is_whole && (adds || instruction->mnemonic == ZYDIS_MNEMONIC_SUB))
            *slot = from->type == LISTED_NUMBER
                        ? plus_constant(*slot, adds ? from->number : -from->number)
                        : plus(*slot, any_number);
        else
            *slot = lost;
        *slot = slot->is_base ? lost : *slot;
    }
}

/* Without optimisation, gcc may add the frame pointer to an index between two constants. */
static struct traced_value added(const struct function_study *study, struct traced_state *state,
                                 const struct listed_instruction *instruction, bool subtracts)
{
    const struct listed_operand *by = instruction->operands + 1;
    struct traced_value old = state->values[instruction->operands->reg];
    if (by->type == LISTED_NUMBER && !is_fixed_address(study, by->number)) {
        const struct listed_instruction *before = listing_near(study, instruction, -1);
        old.is_adjusted |= old.is_taken && before && before->mnemonic == ZYDIS_MNEMONIC_LEA &&
                           before->operands->reg == instruction->operands->reg;
        return plus_constant(old, subtracts ? -by->number : by->number);
    }
    struct traced_value other = source_of(study, state, instruction);
    if (subtracts)
        return minus(study, old, other);
    if (other.is_base && is_number(old))
        other.anchor += old.offset;
    return plus(old, other);
}

/* The frame base is a multiple of 16. gcc aligns a block from alloca, which has no effect. */
static struct traced_value masked(struct traced_value old, int64_t mask)
{
    if (mask >= 0)
        return limited(mask);
    if (old.kind == TRACED_ALLOCA && !old.varies && mask >= -16)
        return old;
    if (is_fixed_in_frame(old) && mask >= -16)
        return (struct traced_value){(old.anchor + old.offset) & mask, .kind = TRACED_FRAME};
    return is_number(old) ? any_number : old.kind > TRACED_ROOT ? lost : opaque;
}

/* Two shifts that undo each other are a mask. */
static struct traced_value shifted(const struct function_study *study, struct traced_value old,
                                   const struct listed_instruction *instruction)
{
    bool is_first = instruction->mnemonic == ZYDIS_MNEMONIC_SHR;
    const struct listed_instruction *other = listing_near(study, instruction, is_first ? 1 : -1);
    bool is_mask = old.kind == TRACED_ALLOCA && other &&
                   listed_has_constant(other, is_first ? ZYDIS_MNEMONIC_SHL : ZYDIS_MNEMONIC_SHR,
                                       instruction->operands->reg) &&
                   other->operands[1].number == instruction->operands[1].number &&
                   other->operands[1].number <= 4;
    return is_mask ? old : any_number;
}

static struct traced_value mixed(const struct traced_state *state,
                                 const struct listed_instruction *instruction)
{
    unsigned worst = TRACED_NUMBER;
    for (unsigned i = 0; i < ARRAY_COUNT(instruction->operands); i++) {
        const struct listed_operand *operand = &instruction->operands[i];
        if (operand->reads && operand->type == LISTED_REGISTER)
            worst = max_u64(worst, state->values[operand->reg].kind);
        else if (operand->reads && operand->type != LISTED_NUMBER)
            worst = max_u64(worst, TRACED_OPAQUE);
    }
    return worst > TRACED_ROOT ? lost : worst > TRACED_NUMBER ? opaque : any_number;
}

static struct traced_value narrow_result(const struct function_study *study,
                                         struct traced_state *state,
                                         const struct listed_instruction *instruction)
{
    const struct listed_operand *to = instruction->operands, *from = to + 1;
    if (to->bytes < 4)
        return is_number(state->values[to->reg]) ? any_number : opaque;
    if (instruction->mnemonic == ZYDIS_MNEMONIC_XOR && from->type == LISTED_REGISTER &&
        from->reg == to->reg)
        return (struct traced_value){.kind = TRACED_ZERO};
    if (instruction->mnemonic == ZYDIS_MNEMONIC_MOV)
        return source_of(study, state, instruction);
    if (instruction->mnemonic == ZYDIS_MNEMONIC_AND && from->type == LISTED_NUMBER)
        return limited(from->number);
    return instruction->mnemonic == ZYDIS_MNEMONIC_MOVZX ? limited((1 << 8 * from->bytes) - 1)
                                                         : any_number;
}

/* Of an instruction whose first operand is a register that it writes. */
static struct traced_value result_of(const struct function_study *study, struct traced_state *state,
                                     const struct listed_instruction *instruction)
{
    const struct listed_operand *to = instruction->operands, *from = to + 1;
    struct traced_value old = state->values[to->reg], value;
    if (instruction->is_alloca)
        return new_root(study, state, TRACED_ALLOCA, instruction->pc, 0);
    if (to->bytes < 8 || instruction->mnemonic == ZYDIS_MNEMONIC_MOVZX)
        return narrow_result(study, state, instruction);
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        value = source_of(study, state, instruction);
        value.is_base &= to->reg == RBP && study->has_frame_pointer;
        return value;
    case ZYDIS_MNEMONIC_LEA:
        value = flow_address(study, state, from);
        value.is_taken |= from->reg == RBP && state->values[RBP].is_base && !value.varies;
        return value;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        return added(study, state, instruction, instruction->mnemonic == ZYDIS_MNEMONIC_SUB);
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
        return plus_constant(old, instruction->mnemonic == ZYDIS_MNEMONIC_INC ? 1 : -1);
    case ZYDIS_MNEMONIC_AND:
        return from->type == LISTED_NUMBER ? masked(old, from->number) : mixed(state, instruction);
    case ZYDIS_MNEMONIC_SHL:
    case ZYDIS_MNEMONIC_SHR:
        return shifted(study, old, instruction);
    case ZYDIS_MNEMONIC_SAR:
    case ZYDIS_MNEMONIC_IMUL:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
        return any_number;
    case ZYDIS_MNEMONIC_CMOVB ... ZYDIS_MNEMONIC_CMOVZ:
        return merge(old, source_of(study, state, instruction));
    case ZYDIS_MNEMONIC_POP:
        return opaque;
    default:
        return mixed(state, instruction);
    }
}

/* Nothing is known where an exception lands, or where longjmp comes back. */
static void forget_all(const struct function_study *study, struct traced_state *state, uint64_t pc)
{
    for (unsigned i = 0; i < value_count(study); i++)
        state->values[i] = lost;
    struct cfi_row row;
    if (described_file_row(study->module->file, pc, &row) &&
        (row.frame_base.base == CFI_RSP || row.frame_base.base == CFI_RBP))
        state->values[row.frame_base.base == CFI_RSP ? RSP : RBP] = base_at(-row.frame_base.offset);
}

/* Exceptions land just after calls that never return, or after jumps. */
static bool is_followed_by_stranger(const struct function_study *study,
                                    const struct listed_instruction *call)
{
    static const char *const endings[] = {"throw", "abort", "_Resume",  "terminate",
                                          "_fail", "exit",  "__cxa_bad"};
    const char *name = listing_import(study, call);
    if (name && (strstr(name, "setjmp") || strstr(name, "context") || strstr(name, "vfork")))
        return true;
    if (!study->is_cxx || !listing_near(study, call, 1) || call->operands->type != LISTED_NUMBER)
        return false;
    name = name
               ?: module_symbol(study->module->file->program.modules, call->operands->number,
                                &(struct range){0});
    for (size_t i = 0; name && i < ARRAY_COUNT(endings); i++)
        if (strstr(name, endings[i]))
            return true;
    return false;
}

static void step_call(const struct function_study *study, struct traced_state *state,
                      const struct listed_instruction *call)
{
    if (is_followed_by_stranger(study, call)) {
        forget_all(study, state, call->pc);
        return;
    }
    /* gcc may keep a value in any register that it knows the callee to spare. */
    for (unsigned left = CALLER_SAVED; left; left &= left - 1) {
        struct traced_value *value = &state->values[__builtin_ctz(left)];
        *value = value->kind == TRACED_LOST && study->is_optimised ? lost : opaque;
    }
    if (listing_near(study, call, 1))
        state->values[RAX] =
            new_root(study, state, TRACED_ROOT, call->pc + call->length, RESULT_ROOT);
}

static struct traced_value next_rsp(const struct traced_state *state,
                                    const struct listed_instruction *instruction,
                                    struct traced_value result)
{
    struct traced_value rsp = state->values[RSP];
    if (instruction->mnemonic == ZYDIS_MNEMONIC_LEAVE)
        rsp = plus_constant(state->values[RBP], 8);
    else if (instruction->mnemonic == ZYDIS_MNEMONIC_PUSH)
        rsp = plus_constant(rsp, -8);
    else if (listed_is_register(instruction->operands, RSP))
        rsp = result;
    else
        rsp = instruction->mnemonic == ZYDIS_MNEMONIC_POP ? plus_constant(rsp, 8) : lost;
    if (instruction->is_alloca)
        return rsp;
    return is_fixed_in_frame(rsp) ? base_at(rsp.anchor + rsp.offset) : lost;
}

static void step(const struct function_study *study, struct traced_state *state,
                 const struct listed_instruction *instruction)
{
    const struct listed_operand *to = instruction->operands;
    if (instruction->flow == LISTED_CALL) {
        step_call(study, state, instruction);
        return;
    }
    if (study->slot_count && to->type == LISTED_MEMORY && to->writes)
        store(study, state, instruction);
    bool has_result = to->type == LISTED_REGISTER && to->writes;
    struct traced_value result = has_result ? result_of(study, state, instruction) : opaque;
    struct traced_value rsp = instruction->written_registers & 1U << RSP
                                  ? next_rsp(state, instruction, result)
                                  : state->values[RSP];
    for (unsigned left = instruction->written_registers; left; left &= left - 1) {
        int reg = __builtin_ctz(left);
        struct traced_value *value = &state->values[reg];
        bool is_stepped = (to[0].type == LISTED_MEMORY && to[0].reg == reg) ||
                          (to[1].type == LISTED_MEMORY && to[1].reg == reg);
        if (has_result && reg == to->reg)
            *value = result;
        else if (instruction->mnemonic == ZYDIS_MNEMONIC_XCHG)
            *value = lost;
        else if (instruction->mnemonic == ZYDIS_MNEMONIC_CDQE)
            *value = is_number(*value) ? *value : any_number;
        else
            *value = is_stepped && (reg == RSI || reg == RDI) ? plus(*value, any_number) : opaque;
    }
    state->values[RSP] = rsp;
}

struct flow_solver {
    struct function_study *study;
    bool *is_reached, *is_due; /* by block */
};

static struct traced_value *state_of(const struct function_study *study, uint32_t block)
{
    return study->states + (size_t)block * value_count(study);
}

static bool is_same(struct traced_value a, struct traced_value b)
{
    return a.kind == b.kind && a.anchor == b.anchor && a.offset == b.offset &&
           a.varies == b.varies && a.is_taken == b.is_taken && a.is_adjusted == b.is_adjusted;
}

static void reach(struct flow_solver *solver, uint32_t block, const struct traced_state *state)
{
    struct traced_value *values = state_of(solver->study, block);
    solver->is_due[block] |= !solver->is_reached[block];
    solver->is_reached[block] = true;
    for (unsigned i = 0; i < value_count(solver->study); i++) {
        struct traced_value merged = merge(values[i], state->values[i]);
        solver->is_due[block] |= !is_same(merged, values[i]);
        values[i] = merged;
    }
}

static void run_block(struct flow_solver *solver, const struct listed_instruction *instruction)
{
    const struct function_study *study = solver->study;
    const struct code_listing *listing = &study->listing;
    struct traced_state state;
    memcpy(state.values, state_of(study, instruction->block),
           value_count(study) * sizeof *state.values);
    for (;; instruction++) {
        step(study, &state, instruction);
        if (!listing_near(study, instruction, 1))
            break;
    }
    const struct listed_instruction *next = instruction + 1;
    if (instruction->target != NO_INDEX)
        reach(solver, listing->items[instruction->target].block, &state);
    if (instruction->flow <= LISTED_BRANCH && next < listing->items + listing->count &&
        next->pc == instruction->pc + instruction->length)
        reach(solver, next->block, &state);
    /* In a function that has a frame, a jump that comes when that is gone is a tail call. */
    bool is_tail_call = state.values[RSP].is_base && state.values[RSP].anchor == -8 &&
                        instruction[-(instruction->block == NO_INDEX)].written_registers >> RSP & 1;
    if (instruction->flow == LISTED_JUMP && !instruction->operands->is_relative && !is_tail_call)
        VECTOR_EACH (target, listing)
            if (target->is_case)
                reach(solver, target->block, &state);
}

static void settle(struct flow_solver *solver)
{
    for (bool has_run = true; has_run;) {
        has_run = false;
        VECTOR_EACH (instruction, &solver->study->listing) {
            if (instruction->block == NO_INDEX || !solver->is_due[instruction->block])
                continue;
            solver->is_due[instruction->block] = false;
            run_block(solver, instruction);
            has_run = true;
        }
    }
}

static void enter(struct flow_solver *solver)
{
    const struct function_study *study = solver->study;
    struct traced_state state = {0};
    for (unsigned reg = 0; reg < REGISTER_COUNT; reg++)
        state.values[reg] = opaque;
    state.values[RSP] = base_at(-8);
    bool is_in_loop = VECTOR_ANY(i, &study->listing, i->target == study->entry);
    for (unsigned i = 0; i < ARRAY_COUNT(function_argument_registers) && !is_in_loop; i++)
        state.values[function_argument_registers[i]] =
            study->number_arguments >> i & 1
                ? any_number
                : new_root(study, &state, TRACED_ROOT, study->code.start, i);
    reach(solver, study->listing.items[study->entry].block, &state);
}

void flow_solve(struct function_study *study)
{
    AUTO(free) bool *is_reached = NEW_ARRAY(bool, study->block_count);
    AUTO(free) bool *is_due = NEW_ARRAY(bool, study->block_count);
    struct flow_solver solver = {study, is_reached, is_due};
    study->states = NEW_ARRAY(struct traced_value, (size_t)study->block_count * value_count(study));
    enter(&solver);
    settle(&solver);
    VECTOR_EACH (instruction, &study->listing) {
        if (instruction->block == NO_INDEX || is_reached[instruction->block] ||
            instruction->mnemonic == ZYDIS_MNEMONIC_NOP)
            continue;
        struct traced_state state;
        forget_all(study, &state, instruction->pc);
        reach(&solver, instruction->block, &state);
        settle(&solver);
    }
}

void flow_each(struct function_study *study, flow_visitor *visit, void *context)
{
    struct traced_state state = {0};
    VECTOR_EACH (instruction, &study->listing) {
        if (instruction->block != NO_INDEX)
            memcpy(state.values, state_of(study, instruction->block),
                   value_count(study) * sizeof *state.values);
        if (instruction->mnemonic != ZYDIS_MNEMONIC_NOP)
            visit(study, instruction, &state, context);
        step(study, &state, instruction);
    }
}
