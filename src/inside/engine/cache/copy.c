#include "engine/cache/copy.h"

#include <string.h>

#include "engine/code/loans.h"
#include "engine/engine.h"

/* What comes between these two may fault, and leaves the program's state as it was if it does. */
static void open_mark(const struct copying *c)
{
    c->mark->start = cache_offset(c->code->next) - c->block->hot;
    c->mark->borrowed = loans_borrowed(c->code);
}

static void close_mark(const struct copying *c)
{
    c->mark->bytes = cache_offset(c->code->next) - c->block->hot - c->mark->start;
}

/** The registers that are borrowed while %gs is the program's. */
struct gs_loan {
    enum reg thread, base;
};

/* Nothing can be saved or recalled until take_gs_back. */
static struct gs_loan lend_gs(struct emitter *code, uint16_t avoided)
{
    struct gs_loan loan = {.thread = loans_take_any(code, avoided)};
    loan.base = loans_take_any(code, avoided | 1 << loan.thread);
    emit(code, OP_LOAD | WIDE, loan.thread, THREAD_FIELD(self));
    emit(code, OP_LOAD | WIDE, loan.base, THREAD_FIELD(gs_base));
    emit_unary(code, OP_WRITE_GS_BASE, in_register(loan.base));
    return loan;
}

static void take_gs_back(struct emitter *code, struct gs_loan loan)
{
    emit_unary(code, OP_READ_GS_BASE, in_register(loan.base));
    emit_unary(code, OP_WRITE_GS_BASE, in_register(loan.thread));
    emit(code, OP_STORE | WIDE, loan.base, THREAD_FIELD(gs_base));
}

static uint8_t *copy_bytes(const struct copying *c)
{
    uint8_t *start = c->code->next;
    __builtin_memcpy(start, c->instruction->bytes, INSTRUCTION_BYTES_MAX);
    c->code->next += c->instruction->length;
    return start;
}

static void copy_absolute(const struct copying *c)
{
    const struct instruction *instruction = c->instruction;
    unsigned modrm = instruction->modrm_offset, rest = modrm + 5;
    emit_bytes(c->code, instruction->bytes, modrm);
    emit_plain(c->code, (instruction->bytes[modrm] & MODRM_REGISTER_FIELD) | MODRM_HAS_SIB);
    emit_plain(c->code, SIB_OF_NOTHING);
    emit_32(c->code, instruction->target);
    emit_bytes(c->code, instruction->bytes + rest, instruction->length - rest);
}

/* "That register plus a 32-bit zero" is as long as "rip plus a distance", so it fits. */
static void copy_with_base(const struct copying *c, enum reg base)
{
    uint8_t *modrm = copy_bytes(c) + c->instruction->modrm_offset;
    *modrm = MODRM_BASE_PLUS_32_BITS | (*modrm & MODRM_REGISTER_FIELD) | base % 8;
    memset(modrm + 1, 0, sizeof(int32_t));
}

static void copy_with_distance(const struct copying *c)
{
    uint8_t *distance = copy_bytes(c) + c->instruction->modrm_offset + 1;
    uint32_t value = c->instruction->target - (uintptr_t)c->code->next;
    __builtin_memcpy(distance, &value, sizeof value);
}

static bool is_within_reach(const struct copying *c)
{
    /* The copy may come a little later, after the code that lends %gs. */
    int64_t distance = c->instruction->target - (uintptr_t)c->code->next;
    return distance > INT32_MIN + (int64_t)PAGE_BYTES && distance < INT32_MAX;
}

static bool can_be_absolute(const struct instruction *instruction)
{
    return instruction->target <= INT32_MAX && !instruction->extends_index &&
           instruction->length < INSTRUCTION_BYTES_MAX;
}

/* Returns the register that holds the address of an operand which is too far from the cache for a
 * 32-bit distance, or NO_REGISTER. The copy keeps its prefixes, which decide whether its base is
 * among the first eight registers or the last. Neither rsp nor r12 can be one without a SIB byte.
 */
static enum reg load_far_address(const struct copying *c, uint16_t mentioned)
{
    const struct instruction *instruction = c->instruction;
    if (!instruction->modrm_offset || (!instruction->is_narrow && !engine.stress.spills &&
                                       (is_within_reach(c) || can_be_absolute(instruction))))
        return NO_REGISTER;
    uint16_t other_half = instruction->extends_base ? 0x00ff : 0xff00;
    enum reg base = loans_take_any(c->code, mentioned | other_half | 1 << R12);
    emit_constant(c->code, base, instruction->target);
    return base;
}

void copy_instruction(const struct copying *c)
{
    const struct instruction *instruction = c->instruction;
    uint16_t mentioned = effects_mentions(&instruction->effects);
    enum reg base = load_far_address(c, mentioned);
    struct gs_loan loan = {0};
    if (unlikely(instruction->uses_gs))
        loan = lend_gs(c->code, mentioned | (base == NO_REGISTER ? 0 : 1 << base));
    open_mark(c);
    if (!instruction->modrm_offset)
        copy_bytes(c);
    else if (base != NO_REGISTER)
        copy_with_base(c, base);
    else if (is_within_reach(c) || !can_be_absolute(instruction))
        copy_with_distance(c);
    else
        copy_absolute(c);
    close_mark(c);
    if (unlikely(instruction->uses_gs))
        take_gs_back(c->code, loan);
}

/* The program's stack holds its own addresses, so that whatever walks it works. LOOKUP_REGISTER
 * must have been taken. */
static void push_return_address(const struct copying *c)
{
    uint64_t address = c->instruction->address + c->instruction->length;
    if (address <= INT32_MAX) {
        emit_plain(c->code, OP_PUSH_VALUE);
        emit_32(c->code, address);
    } else {
        emit_constant(c->code, LOOKUP_REGISTER, address);
        emit_short(c->code, OP_PUSH, LOOKUP_REGISTER);
    }
}

void copy_call(const struct copying *c)
{
    loans_take(c->code, LOOKUP_REGISTER);
    open_mark(c);
    push_return_address(c);
    close_mark(c);
}

static void load_target(const struct copying *c)
{
    const struct instruction *instruction = c->instruction;
    struct operand_place operand = instruction->operand;
    if (instruction->flow == FLOW_RETURN) {
        emit_short(c->code, OP_POP, TARGET_REGISTER);
        if (instruction->target)
            emit(c->code, OP_LEA | WIDE, RSP, at(RSP, (int32_t)instruction->target));
        return;
    }
    if (operand.displacement != (int32_t)operand.displacement) {
        emit_constant(c->code, TARGET_REGISTER, operand.displacement);
        operand.base = TARGET_REGISTER;
        operand.displacement = 0;
    }
    emit(c->code, OP_LOAD | WIDE, TARGET_REGISTER, operand);
}

void copy_indirect(const struct copying *c)
{
    uint16_t mentioned = effects_mentions(&c->instruction->effects);
    loans_take(c->code, TARGET_REGISTER);
    loans_take(c->code, LOOKUP_REGISTER);
    struct gs_loan loan = {0};
    if (unlikely(c->instruction->uses_gs))
        loan = lend_gs(c->code, mentioned | 1 << TARGET_REGISTER);
    open_mark(c);
    load_target(c);
    if (unlikely(c->instruction->uses_gs))
        take_gs_back(c->code, loan);
    if (c->instruction->flow == FLOW_INDIRECT_CALL)
        push_return_address(c);
    close_mark(c);
}
