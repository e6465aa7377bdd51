#include "engine/x86/emit.h"

#include <string.h>

#include "base/invariant.h"
#include "engine/cache/cache.h"
#include "engine/message.h"

enum {
    SHORT_JUMP = 0xeb,
    LONG_JUMP = 0xe9,
    SHORT_BRANCH = 0x70, /* plus a condition */
    LONG_BRANCH = 0x80,  /* the same, after the escape */
    OPCODE_ESCAPE = 0x0f,
};

static bool fits_8(int64_t value)
{
    return value == (int8_t)value;
}

static bool fits_32(int64_t value)
{
    return value == (int32_t)value;
}

static uint8_t *put_32(uint8_t *out, uint32_t value)
{
    __builtin_memcpy(out, &value, 4);
    return out + 4;
}

void emit_bytes(struct emitter *code, const void *bytes, size_t count)
{
    memcpy(code->next, bytes, count);
    code->next += count;
}

static uint8_t *put_prefixes(uint8_t *out, unsigned opcode, unsigned reg,
                             struct operand_place place)
{
    if (opcode & LOCKED_OPCODE)
        *out++ = 0xf0;
    if (place.segment)
        *out++ = place.segment;
    if (place.is_narrow)
        *out++ = 0x67;
    if (opcode & WORD)
        *out++ = 0x66;
    unsigned rex = (opcode & WIDE ? 8 : 0) | (reg >= R8) << 2 |
                   (!place.is_register && place.index >= R8) << 1 | (place.base >= R8);
    /* Without a prefix, byte registers 4 to 7 are ah to bh. */
    if (rex || ((opcode & BYTE) && (reg >= RSP || (place.is_register && place.base >= RSP))))
        *out++ = 0x40 | rex;
    return out;
}

static uint8_t *put_operands(uint8_t *out, unsigned reg, struct operand_place place)
{
    unsigned modrm = (reg & 7) << 3, base = place.base & 7;
    if (place.is_register) {
        *out++ = 0xc0 | modrm | base;
        return out;
    }
    unsigned sib = place.scale_shift << 6 | (place.index == NO_REGISTER ? 4 : place.index & 7) << 3;
    if (place.base == NO_REGISTER) {
        *out++ = modrm | 4;
        *out++ = sib | 5;
        return put_32(out, place.displacement);
    }
    unsigned mode = !place.displacement && base != RBP ? 0 : fits_8(place.displacement) ? 1 : 2;
    bool has_sib = place.index != NO_REGISTER || base == RSP;
    *out++ = mode << 6 | modrm | (has_sib ? 4 : base);
    if (has_sib)
        *out++ = sib | base;
    if (mode == 1)
        *out++ = place.displacement;
    return mode == 2 ? put_32(out, place.displacement) : out;
}

void emit(struct emitter *code, unsigned opcode, enum reg reg, struct operand_place place)
{
    uint8_t *out = put_prefixes(code->next, opcode, reg, place);
    if (opcode & 0xff00)
        *out++ = opcode >> 8;
    *out++ = opcode;
    code->next = put_operands(out, reg, place);
}

void emit_unary(struct emitter *code, unsigned opcode, struct operand_place place)
{
    emit(code, opcode, opcode >> 16 & 7, place);
}

void emit_immediate(struct emitter *code, unsigned opcode, struct operand_place place,
                    int32_t value)
{
    if ((opcode & 0xffff) == 0x81 && fits_8(value))
        opcode |= 0x83 | IMMEDIATE_8;
    emit_unary(code, opcode, place);
    put_32(code->next, value);
    code->next += opcode & IMMEDIATE_8 ? 1 : opcode & WORD ? 2 : 4;
}

void emit_constant(struct emitter *code, enum reg reg, uint64_t value)
{
    bool is_wide = value >> 32;
    if (is_wide || reg >= R8)
        *code->next++ = 0x40 | is_wide << 3 | (reg >= R8);
    *code->next++ = 0xb8 | (reg & 7);
    __builtin_memcpy(code->next, &value, 8);
    code->next += is_wide ? 8 : 4;
}

void emit_address(struct emitter *code, enum reg reg, struct operand_place place)
{
    bool has_segment = place.segment;
    place.segment = 0;
    if (!fits_32(place.displacement))
        emit_constant(code, reg, place.displacement);
    else
        emit(code, OP_LEA | WIDE, reg, place);
    if (has_segment) {
        enum reg base = emit_scratch(code);
        const uint8_t rdfsbase[] = {0xf3, 0x48 | (base >= R8), 0x0f, 0xae, 0xc0 | (base & 7)};
        emit_bytes(code, rdfsbase, sizeof rdfsbase);
        emit(code, OP_LEA | WIDE, reg, at_indexed(reg, base, 0, 0));
        code->in_use &= ~(1 << base);
    }
}

/* Without a @target, the distance is left for emit_land. */
static void put_jump(struct emitter *code, enum condition condition, const uint8_t *target)
{
    if (target && fits_8(target - (code->next + 2))) {
        *code->next++ = condition == ALWAYS ? SHORT_JUMP : SHORT_BRANCH | condition;
        *code->next = target - (code->next + 1);
        code->next++;
        return;
    }
    if (condition != ALWAYS)
        *code->next++ = OPCODE_ESCAPE;
    *code->next++ = condition == ALWAYS ? LONG_JUMP : LONG_BRANCH | condition;
    code->next = put_32(code->next, target ? target - (code->next + 4) : 0);
}

static bool has_same_loans(const struct emitter *code, struct code_point other)
{
    return code->borrowed == other.borrowed && code->flags_saved == other.flags_saved;
}

void emit_jump_back(struct emitter *code, enum condition condition, struct code_point target)
{
    INVARIANT(has_same_loans(code, target));
    put_jump(code, condition, target.address);
}

struct code_point emit_jump(struct emitter *code, enum condition condition)
{
    put_jump(code, condition, NULL);
    return emit_here(code);
}

void emit_land(struct emitter *code, struct code_point jump)
{
    INVARIANT(has_same_loans(code, jump));
    put_32(jump.address - 4, code->next - jump.address);
}

bool emit_is_branch(const uint8_t *bytes, enum condition condition)
{
    return bytes[0] == OPCODE_ESCAPE && bytes[1] == (LONG_BRANCH | condition);
}

void emit_switch_area(struct emitter *code)
{
    uint8_t *next = code->next;
    code->next = code->other;
    code->other = next;
}

static struct operand_place spill_of(enum reg reg)
{
    return in_thread(at(NO_REGISTER, offsetof(struct engine_thread, spills) + 8 * reg));
}

void emit_borrow(struct emitter *code, enum reg reg)
{
    if (!(code->borrowed >> reg & 1))
        emit(code, OP_STORE | WIDE, reg, spill_of(reg));
    code->borrowed |= 1 << reg;
    code->in_use |= 1 << reg;
}

void emit_restore(struct emitter *code, uint16_t registers)
{
    for (unsigned left = code->borrowed & registers; left; left &= left - 1)
        emit(code, OP_LOAD | WIDE, __builtin_ctz(left), spill_of(__builtin_ctz(left)));
    code->borrowed &= ~registers;
}

/* All that is borrowed goes back before a system call or a trap, so any register will do there. */
static uint16_t next_mentions(const struct emitter *code)
{
    if (code->index >= code->plan->count)
        return 0;
    uint16_t mentions = effects_mentions(&code->plan->instructions[code->index].effects);
    return mentions == UINT16_MAX ? 0 : mentions;
}

enum reg emit_scratch(struct emitter *code)
{
    unsigned choices = UINT16_MAX & ~(next_mentions(code) | code->in_use | 1 << RAX | 1 << RSP);
    if (!choices)
        message_fatal("a probe ran out of registers");
    if (choices & code->borrowed)
        choices &= code->borrowed;
    /* The one that the block leaves alone for longest is put back least often. */
    for (unsigned i = code->index + 1; i < code->plan->count; i++) {
        unsigned spared = choices & ~effects_mentions(&code->plan->instructions[i].effects);
        if (!spared)
            break;
        choices = spared;
    }
    emit_borrow(code, __builtin_ctz(choices));
    return __builtin_ctz(choices);
}

void emit_borrow_flags(struct emitter *code)
{
    if (code->flags_saved ||
        (code->index < code->plan->count && code->plan->instructions[code->index].flags_are_dead))
        return;
    static const uint8_t lahf_seto[] = {0x9f, 0x0f, 0x90, 0xc0};
    bool was_borrowed = code->borrowed >> RAX & 1;
    emit_borrow(code, RAX);
    emit_bytes(code, lahf_seto, sizeof lahf_seto);
    emit(code, OP_STORE, RAX, THREAD_FIELD(saved_flags));
    code->flags_saved = true;
    if (!was_borrowed)
        emit_restore(code, next_mentions(code) & 1 << RAX);
}

void emit_restore_flags(struct emitter *code)
{
    /* Adding 0x7f to al overflows if it is 1. */
    static const uint8_t add_sahf[] = {0x04, 0x7f, 0x9e};
    emit_borrow(code, RAX);
    emit(code, OP_LOAD, RAX, THREAD_FIELD(saved_flags));
    emit_bytes(code, add_sahf, sizeof add_sahf);
    code->flags_saved = false;
}

void emit_departure(struct emitter *code, uint32_t departure)
{
    emit_immediate(code, OP_SET, THREAD_FIELD(departure), departure);
    put_jump(code, ALWAYS, cache.departure_code);
}

void emit_callout(struct emitter *code, callout_function *function, const void *data, size_t bytes)
{
    enum {
        LONGEST_DEPARTURE = 17
    };
    const struct instruction *last = &code->plan->instructions[code->plan->count - 1];
    struct callout *callout =
        (struct callout *)align_up((uintptr_t)code->next + LONGEST_DEPARTURE, 1 << DEPARTURE_BITS);
    emit_departure(code, cache_offset((uint8_t *)callout) | DEPARTURE_CALLOUT);
    *callout = (struct callout){
        .function = function,
        .rip = code->index < code->plan->count ? code->plan->instructions[code->index].address
                                               : last->address + last->length,
        .borrowed = code->borrowed,
        .data_bytes = bytes,
        .flags_saved = code->flags_saved,
    };
    code->next = (uint8_t *)callout->data;
    emit_bytes(code, data, bytes);
}
