/* Values flow forwards through the function's blocks until nothing changes. Where ways meet, a
 * register may hold what it does on either. */
#include "types/origins/passing.h"

#include <string.h>

#include "types/origins/described_file.h"

enum {
    LARGEST_FUNCTION_BYTES = 1024,
    LARGEST_HELPER_BYTES = 256,
    MOST_STEPS = 1500,
    MOST_STEPS_TO_USE = 24,
    GENERAL_REGISTERS = 16,
    CELL_BYTES = 4,
    FRAME_CELLS = 96,
    /* Registers have the numbers that instructions give them. */
    AT_RAX = 0,
    AT_RDX = 2,
    AT_RSP = 4,
    AT_RBP = 5,
    AT_RDI = 7,
    ADDRESS_MARKS = PASSED_BLOCK | PASSED_FRAME,
};

static const uint8_t argument_registers[PASSED_ARGUMENTS] = {7, 6, 2, 1, 8, 9};
static const struct passed_value opaque = {.marks = PASSED_OPAQUE};

/* The registers, and then the cells of the frame, from its lowest. */
struct passing_state {
    uint64_t pc;
    bool is_pending;
    struct passed_value values[GENERAL_REGISTERS + FRAME_CELLS];
};

DEFINE_VECTOR(passing_state_vector, struct passing_state)
DEFINE_VECTOR(passing_vector, struct passing)

struct passing_flow {
    struct passing_reader *reader;
    struct range code;
    uint64_t return_address; /* of the call in question, or 0 */
    bool stores_result;
    struct passing found;
    struct passing_state state; /* its pc is that after `next` */
    struct file_instruction next;
    struct passing_state_vector blocks;
    struct map blocks_by_pc;
};

void passing_reader_deinit(struct passing_reader *reader)
{
    map_deinit(&reader->by_entry);
    if (reader->known)
        passing_vector_deinit(reader->known);
    free(reader->known);
}

/* Returns whether @into has changed. */
static bool join(struct passed_value *into, struct passed_value more)
{
    struct passed_value before = *into;
    if (into->marks & more.marks & PASSED_BLOCK && into->offset != more.offset)
        into->marks |= PASSED_STEPPED;
    if (!(into->marks & ADDRESS_MARKS) && more.marks & ADDRESS_MARKS)
        into->offset = more.offset;
    into->marks |= more.marks;
    into->arguments |= more.arguments;
    return into->marks != before.marks || into->arguments != before.arguments;
}

static bool is_only(struct passed_value value, enum passed_mark mark)
{
    return value.marks & mark && !value.arguments && !(value.marks & ADDRESS_MARKS);
}

static struct passed_value sum_of(struct passed_value a, struct passed_value b)
{
    struct passed_value sum = a;
    join(&sum, b);
    if (sum.marks & ADDRESS_MARKS)
        sum.marks |= PASSED_STEPPED;
    if (sum.arguments && (is_only(a, PASSED_OPAQUE) || is_only(b, PASSED_OPAQUE)))
        sum.marks |= PASSED_MIXED;
    else if (sum.arguments && (is_only(a, PASSED_NUMBER) || is_only(b, PASSED_NUMBER)))
        sum.marks |= PASSED_ENLARGED;
    return sum;
}

static struct passed_value scaled(struct passed_value value)
{
    value.marks &= ~ADDRESS_MARKS;
    value.marks |= value.arguments ? PASSED_SCALED : 0;
    return value;
}

static struct passed_value product_of(struct passed_value a, struct passed_value b)
{
    struct passed_value product = sum_of(a, b);
    if (a.arguments && b.arguments)
        product.marks |= PASSED_PRODUCT;
    return is_only(a, PASSED_NUMBER) || is_only(b, PASSED_NUMBER) ? scaled(product) : product;
}

static struct passed_value moved_by(struct passed_value value, int64_t distance)
{
    value.offset = (int32_t)((uint32_t)value.offset + (uint32_t)distance);
    if (value.arguments && distance > 1)
        value.marks |= PASSED_ENLARGED;
    return value;
}

struct passed_value passing_combine(const struct passed_call *call, uint8_t arguments,
                                    bool is_product)
{
    struct passed_value all = {0};
    for (unsigned i = 0; i < PASSED_ARGUMENTS; i++) {
        if (!(arguments >> i & 1))
            continue;
        bool is_first = !(arguments & ((1U << i) - 1));
        all = is_first ? call->arguments[i]
                       : (is_product ? product_of : sum_of)(all, call->arguments[i]);
    }
    return all;
}

/* NULL unless @name is a general register, or a part of one. */
static struct passed_value *register_of(struct passing_flow *flow, ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15
               ? NULL
               : &flow->state.values[whole - ZYDIS_REGISTER_RAX];
}

/* A static address has no marks. */
static struct passed_value address_of(struct passing_flow *flow, const ZydisDecodedOperand *operand)
{
    const ZydisDecodedOperandMem *memory = &operand->mem;
    const struct passed_value *base = register_of(flow, memory->base);
    const struct passed_value *index = register_of(flow, memory->index);
    struct passed_value address = base ? *base : (struct passed_value){0};
    if (index) {
        struct passed_value steps = memory->scale > 1 || index == base ? scaled(*index) : *index;
        address = base ? sum_of(address, steps) : steps;
    }
    return moved_by(address, memory->disp.value);
}

/* NULL unless @address is a known place in the part of the frame that is followed. */
static struct passed_value *cell_at(struct passing_flow *flow, struct passed_value address)
{
    if ((address.marks & (ADDRESS_MARKS | PASSED_STEPPED)) != PASSED_FRAME || address.offset >= 0 ||
        address.offset < -FRAME_CELLS * CELL_BYTES)
        return NULL;
    int cell = (address.offset + FRAME_CELLS * CELL_BYTES) / CELL_BYTES;
    return &flow->state.values[GENERAL_REGISTERS + cell];
}

static void store(struct passing_flow *flow, struct passed_value address, unsigned bytes,
                  struct passed_value value)
{
    if ((address.marks & (PASSED_BLOCK | PASSED_STEPPED)) == PASSED_BLOCK)
        flow->found.fills_block = true;
    for (unsigned at = 0; at < bytes; at += CELL_BYTES) {
        struct passed_value *cell = cell_at(flow, moved_by(address, at));
        if (cell)
            *cell = at ? opaque : value;
    }
}

static struct passed_value load(struct passing_flow *flow, struct passed_value address)
{
    const struct passed_value *cell = cell_at(flow, address);
    return cell ? *cell : opaque;
}

static struct passed_value accessed_address(struct passing_flow *flow,
                                            const ZydisDecodedOperand *operand)
{
    const struct passed_value *base = register_of(flow, operand->mem.base);
    if (base && !(base->marks & ADDRESS_MARKS) && operand->mem.index == ZYDIS_REGISTER_NONE)
        flow->found.pointers |= base->arguments;
    return address_of(flow, operand);
}

/* A global, such as the size of a page, neither makes a size nor spoils one. */
static struct passed_value read_operand(struct passing_flow *flow,
                                        const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return (struct passed_value){.marks = operand->imm.value.s > 1 ? PASSED_NUMBER : 0};
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        struct passed_value value = load(flow, accessed_address(flow, operand));
        return operand->mem.base == ZYDIS_REGISTER_RIP ? (struct passed_value){0} : value;
    }
    const struct passed_value *value =
        operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? register_of(flow, operand->reg.value) : NULL;
    return value ? *value : opaque;
}

static void write_operand(struct passing_flow *flow, const ZydisDecodedOperand *operand,
                          struct passed_value value)
{
    value.marks |= PASSED_MOVED;
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        store(flow, accessed_address(flow, operand), operand->size / 8, value);
    } else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        struct passed_value *held = register_of(flow, operand->reg.value);
        if (held)
            *held = value;
    }
}

static bool has_one_register_twice(const struct file_instruction *instruction)
{
    const ZydisDecodedOperand *operands = instruction->operands;
    return instruction->form.operand_count_visible == 2 &&
           operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           operands[0].reg.value == operands[1].reg.value;
}

/* The result of an instruction of arithmetic that has two operands. */
static struct passed_value calculate(struct passing_flow *flow)
{
    const ZydisDecodedOperand *operands = flow->next.operands;
    ZydisMnemonic mnemonic = flow->next.form.mnemonic;
    struct passed_value a = read_operand(flow, &operands[0]), b = read_operand(flow, &operands[1]);
    bool is_sum = mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB;
    if (has_one_register_twice(&flow->next) && mnemonic != ZYDIS_MNEMONIC_AND &&
        mnemonic != ZYDIS_MNEMONIC_OR)
        return mnemonic == ZYDIS_MNEMONIC_ADD ? scaled(a) : (struct passed_value){0};
    if (is_sum && operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        uint64_t number = operands[1].imm.value.u;
        return moved_by(a, (int64_t)(mnemonic == ZYDIS_MNEMONIC_ADD ? number : -number));
    }
    /* A frame that is realigned is as good as one that is not. */
    if (mnemonic == ZYDIS_MNEMONIC_AND && a.marks & PASSED_FRAME)
        return a;
    struct passed_value result = sum_of(a, b);
    if (!is_sum)
        result.marks &= ~PASSED_ENLARGED;
    return result;
}

static void multiply(struct passing_flow *flow)
{
    const ZydisDecodedOperand *operands = flow->next.operands;
    unsigned count = flow->next.form.operand_count_visible;
    struct passed_value *values = flow->state.values;
    struct passed_value last = read_operand(flow, &operands[count - 1]);
    if (count > 1) {
        write_operand(flow, operands, product_of(read_operand(flow, &operands[count - 2]), last));
    } else {
        values[AT_RAX] = product_of(values[AT_RAX], last);
        values[AT_RDX] = scaled(values[AT_RAX]);
    }
}

static struct passed_value pop(struct passing_flow *flow)
{
    struct passed_value *pointer = &flow->state.values[AT_RSP], value = load(flow, *pointer);
    *pointer = moved_by(*pointer, 8);
    return value;
}

static void forget_results(struct passing_flow *flow)
{
    const ZydisDecodedOperand *operands = flow->next.operands;
    for (unsigned i = 0; i < flow->next.form.operand_count; i++) {
        if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            write_operand(flow, &operands[i], opaque);
        else if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            accessed_address(flow, &operands[i]);
    }
}

static void compute(struct passing_flow *flow)
{
    const ZydisDecodedOperand *operands = flow->next.operands;
    struct passed_value *values = flow->state.values, value;
    switch (flow->next.form.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSXD:
        write_operand(flow, operands, read_operand(flow, &operands[1]));
        break;
    case ZYDIS_MNEMONIC_LEA:
        write_operand(flow, operands, address_of(flow, &operands[1]));
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_ADC:
    case ZYDIS_MNEMONIC_SBB:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
        write_operand(flow, operands, calculate(flow));
        break;
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_NOT:
        write_operand(flow, operands,
                      sum_of(read_operand(flow, operands), (struct passed_value){0}));
        break;
    case ZYDIS_MNEMONIC_SHL:
    case ZYDIS_MNEMONIC_SHR:
    case ZYDIS_MNEMONIC_SAR:
        write_operand(flow, operands, scaled(read_operand(flow, operands)));
        break;
    case ZYDIS_MNEMONIC_MUL:
    case ZYDIS_MNEMONIC_IMUL:
        multiply(flow);
        break;
    case ZYDIS_MNEMONIC_DIV:
        values[AT_RAX] = values[AT_RDX] = sum_of(values[AT_RAX], read_operand(flow, operands));
        break;
    case ZYDIS_MNEMONIC_PUSH:
        value = read_operand(flow, operands);
        values[AT_RSP] = moved_by(values[AT_RSP], -8);
        store(flow, values[AT_RSP], 8, value);
        break;
    case ZYDIS_MNEMONIC_POP:
        write_operand(flow, operands, pop(flow));
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        values[AT_RSP] = values[AT_RBP];
        values[AT_RBP] = pop(flow);
        break;
    case ZYDIS_MNEMONIC_CDQE:
    case ZYDIS_MNEMONIC_NOP:
        break;
    default:
        if (flow->next.form.meta.category != ZYDIS_CATEGORY_CMOV) {
            forget_results(flow);
            break;
        }
        value = read_operand(flow, operands);
        join(&value, read_operand(flow, &operands[1]));
        write_operand(flow, operands, value);
    }
}

/* 0 for an indirect one. @end is the address after the instruction. */
static uint64_t branch_target(const struct file_instruction *instruction, uint64_t end)
{
    const ZydisDecodedOperand *operand = instruction->operands;
    return operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? end + operand->imm.value.u : 0;
}

static void note_call(struct passing_flow *flow, struct passed_call *call)
{
    uint64_t target = branch_target(&flow->next, flow->state.pc);
    for (unsigned i = 0; i < PASSED_ARGUMENTS; i++) {
        struct passed_value value = flow->state.values[argument_registers[i]];
        if (call->is_reached)
            join(&call->arguments[i], value);
        else
            call->arguments[i] = value;
    }
    call->is_reached = true;
    call->is_indirect |= !target;
    call->target = target;
}

/* The symbol of what a call leads to, without the C library's leading underscores; or "". */
static const char *callee_name(struct passing_flow *flow, uint64_t target)
{
    if (!target) {
        const ZydisDecodedOperand *operand = flow->next.operands;
        bool is_through_slot =
            operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP;
        target = is_through_slot ? flow->state.pc + operand->mem.disp.value : 0;
    }
    const char *name = target ? symbolizer_callee(flow->reader->symbolizer, target) : NULL;
    return name ? name + strspn(name, "_") : "";
}

static struct passed_value helper_result(struct passing_flow *flow, const struct passed_call *call)
{
    struct range code = described_file_code_around(flow->reader->file, call->target);
    if (!flow->return_address || code.start != call->target ||
        range_size(code) > LARGEST_HELPER_BYTES)
        return opaque;
    struct passing helper = passing_of_function(flow->reader, call->target);
    struct passed_value made = helper.result;
    if (!helper.is_known || !made.arguments)
        return opaque;
    struct passed_value result = passing_combine(call, made.arguments, made.marks & PASSED_PRODUCT);
    if (result.marks & PASSED_BLOCK)
        return moved_by(result, made.offset);
    result.marks |= made.marks & ~ADDRESS_MARKS;
    return result;
}

/* Of a call or a final jump, other than the call in question. */
static struct passed_value call_result(struct passing_flow *flow)
{
    struct passed_call call = {0};
    note_call(flow, &call);
    struct passed_value first = call.arguments[0];
    if (!first.arguments && !(first.marks & PASSED_BLOCK) && !call.arguments[1].arguments)
        return opaque;
    const char *name = callee_name(flow, call.target);
    if (starts_with_any(name, WORDS("strlen", "strnlen")))
        return first.arguments ? (struct passed_value){.arguments = first.arguments} : opaque;
    if (starts_with_any(name, WORDS("memset", "memcpy", "memmove", "strcpy", "strncpy")))
        return first;
    if (first.marks & PASSED_BLOCK && !starts_with_any(name, WORDS("malloc_usable_size", "free")))
        flow->found.fills_block = true;
    return call.target ? helper_result(flow, &call) : opaque;
}

/* Registers that a call may change are left alone. Code reads one afterwards only if its compiler
 * knew that the callee keeps it. */
static void follow_call(struct passing_flow *flow)
{
    static const struct passed_value block = {.marks = PASSED_BLOCK};
    struct passed_value *values = flow->state.values, result = block;
    if (flow->state.pc == flow->return_address)
        note_call(flow, &flow->found.call);
    else
        result = call_result(flow);
    if (flow->state.pc == flow->return_address && flow->stores_result) {
        store(flow, values[AT_RDI], 8, block);
        result = opaque;
    }
    values[AT_RAX] = result;
    /* They are no longer arguments that the function has prepared. */
    for (unsigned i = 0; i < PASSED_ARGUMENTS; i++)
        values[argument_registers[i]].marks &= ~PASSED_MOVED;
}

static void go_to(struct passing_flow *flow, uint64_t pc)
{
    if (!range_contains(flow->code, pc))
        return;
    uint32_t index = map_intern(&flow->blocks_by_pc, pc, 0, flow->blocks.count);
    bool has_changed = index == flow->blocks.count;
    if (has_changed)
        passing_state_vector_push(&flow->blocks, flow->state);
    struct passing_state *block = &flow->blocks.items[index];
    /* Mostly the ways agree on all of the frame, and that is quick to see. */
    const struct passed_value *values = flow->state.values;
    bool has_same_frame = memcmp(block->values + GENERAL_REGISTERS, values + GENERAL_REGISTERS,
                                 FRAME_CELLS * sizeof *values) == 0;
    for (size_t i = 0; i < (has_same_frame ? GENERAL_REGISTERS : ARRAY_COUNT(block->values)); i++)
        has_changed |= join(&block->values[i], values[i]);
    block->pc = pc;
    block->is_pending |= has_changed;
}

/* With its frame still there, a function leaves only for its cold part, or through a table. */
static void follow_jump(struct passing_flow *flow)
{
    uint64_t target = branch_target(&flow->next, flow->state.pc);
    const struct passed_value *values = flow->state.values;
    if (range_contains(flow->code, target)) {
        go_to(flow, target);
    } else if (!values[AT_RSP].offset) {
        note_call(flow, &flow->found.tail);
        struct passed_value result = call_result(flow);
        flow->found.hands_on |=
            values[AT_RDI].marks & PASSED_BLOCK && !(result.marks & PASSED_BLOCK);
        join(&flow->found.result, result);
    }
}

/* Returns whether the block goes on. */
static bool step(struct passing_flow *flow)
{
    switch (flow->next.form.meta.category) {
    case ZYDIS_CATEGORY_CALL:
        follow_call(flow);
        return true;
    case ZYDIS_CATEGORY_RET:
        join(&flow->found.result, flow->state.values[AT_RAX]);
        return false;
    case ZYDIS_CATEGORY_UNCOND_BR:
        follow_jump(flow);
        return false;
    case ZYDIS_CATEGORY_COND_BR:
        go_to(flow, branch_target(&flow->next, flow->state.pc));
        go_to(flow, flow->state.pc);
        return false;
    default:
        compute(flow);
        return flow->next.form.mnemonic != ZYDIS_MNEMONIC_UD2;
    }
}

/* The lowest first, since compilers mostly put a block after those that lead to it. */
static bool take_pending_block(struct passing_flow *flow)
{
    struct passing_state *lowest = NULL;
    VECTOR_EACH (block, &flow->blocks)
        if (block->is_pending && (!lowest || block->pc < lowest->pc))
            lowest = block;
    if (!lowest)
        return false;
    lowest->is_pending = false;
    flow->state = *lowest;
    return true;
}

static bool follow_blocks(struct passing_flow *flow)
{
    for (unsigned steps = 0; take_pending_block(flow);) {
        do {
            if (++steps > MOST_STEPS ||
                !described_file_decode(flow->reader->file, flow->state.pc, &flow->next))
                return false;
            flow->state.pc += flow->next.form.length;
        } while (step(flow) && range_contains(flow->code, flow->state.pc));
    }
    return true;
}

static struct passing follow_function(struct passing_flow *flow)
{
    if (!range_size(flow->code) || range_size(flow->code) > LARGEST_FUNCTION_BYTES)
        return (struct passing){0};
    struct passed_value *values = flow->state.values;
    for (size_t i = 0; i < ARRAY_COUNT(flow->state.values); i++)
        values[i] = opaque;
    for (unsigned i = 0; i < PASSED_ARGUMENTS; i++)
        values[argument_registers[i]] = (struct passed_value){.arguments = 1U << i};
    values[AT_RSP] = (struct passed_value){.marks = PASSED_FRAME};
    go_to(flow, flow->code.start);
    flow->found.is_known = follow_blocks(flow);
    passing_state_vector_deinit(&flow->blocks);
    map_deinit(&flow->blocks_by_pc);
    return flow->found;
}

struct passing passing_around_call(struct passing_reader *reader, uint64_t return_address,
                                   bool stores_result)
{
    struct passing_flow flow = {.reader = reader,
                                .code =
                                    described_file_code_around(reader->file, return_address - 1),
                                .return_address = return_address,
                                .stores_result = stores_result};
    return follow_function(&flow);
}

struct passing passing_of_function(struct passing_reader *reader, uint64_t entry)
{
    if (!reader->known)
        reader->known = NEW(struct passing_vector);
    uint32_t index = map_intern(&reader->by_entry, entry, 0, reader->known->count);
    if (index == reader->known->count) {
        struct passing_flow flow = {.reader = reader,
                                    .code = described_file_code_around(reader->file, entry)};
        passing_vector_push(reader->known, flow.code.start == entry ? follow_function(&flow)
                                                                    : (struct passing){0});
    }
    return reader->known->items[index];
}

/* Pushing the register only aligns the stack. */
static bool reads_result(const struct file_instruction *instruction, bool *overwrites)
{
    ZydisMnemonic mnemonic = instruction->form.mnemonic;
    bool ignores_value = mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_NOP ||
                         (has_one_register_twice(instruction) && mnemonic != ZYDIS_MNEMONIC_TEST);
    for (unsigned i = 0; i < instruction->form.operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !ignores_value &&
            (operand->mem.base == ZYDIS_REGISTER_RAX || operand->mem.index == ZYDIS_REGISTER_RAX))
            return true;
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) !=
                ZYDIS_REGISTER_RAX)
            continue;
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ && operand->size == 64 &&
            !ignores_value)
            return true;
        *overwrites |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    }
    return false;
}

enum result_fate passing_result_fate(const struct passing_reader *reader, uint64_t return_address)
{
    struct file_instruction next;
    uint64_t pc = return_address;
    for (unsigned i = 0; i < MOST_STEPS_TO_USE && described_file_decode(reader->file, pc, &next);
         i++) {
        bool overwrites = false;
        if (reads_result(&next, &overwrites))
            return RESULT_USED;
        ZydisInstructionCategory category = next.form.meta.category;
        if (category == ZYDIS_CATEGORY_RET)
            return RESULT_LEFT;
        if (overwrites || category == ZYDIS_CATEGORY_CALL)
            break;
        pc += next.form.length;
        if (category == ZYDIS_CATEGORY_UNCOND_BR)
            pc = branch_target(&next, pc);
    }
    return RESULT_DROPPED;
}
