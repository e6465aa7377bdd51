/* Both ways are run here, on copies of the registers, for as long as they write no memory. */
#include "probes/undefined/detours.h"

#include <Zydis/Mnemonic.h>
#include <string.h>

#include "engine/cache/fetch.h"
#include "engine/engine.h"
#include "probes/check/shadow.h"
#include "probes/undefined/contents.h"
#include "probes/undefined/undefined.h"

enum {
    STOPS_MAX = 20,
    LOOK_AHEAD_MAX = 32,
    KNOWN_RULES = 128,
    /* The flags, as rflags has them. */
    CARRY = 1 << 0,
    PARITY = 1 << 2,
    ZERO = 1 << 6,
    SIGN = 1 << 7,
    OVERFLOW = 1 << 11,
};

/** A way's state before one of its instructions. */
struct way_stop {
    uint64_t address, general[REGISTER_COUNT];
    uint16_t tested; /* the registers that its comparisons have looked at, or through */
    bool is_return, has_decided;
};

struct way {
    struct way_stop stops[STOPS_MAX];
    unsigned count;
    uint64_t rflags, other_start;
    struct undefined_registers undefined;
};

static const struct rule *rule_of(const struct instruction *instruction)
{
    static struct {
        uint8_t bytes[INSTRUCTION_BYTES_MAX], length;
        struct rule rule;
    } known[KNOWN_RULES];
    __auto_type entry = &known[instruction->address % KNOWN_RULES];
    if (entry->length != instruction->length ||
        memcmp(entry->bytes, instruction->bytes, entry->length) != 0) {
        memcpy(entry->bytes, instruction->bytes, entry->length = instruction->length);
        rule_make(&entry->rule, instruction);
    }
    return &entry->rule;
}

static uint64_t address_of(const struct way_stop *stop, struct operand_place place)
{
    return place.displacement + (place.base == NO_REGISTER ? 0 : stop->general[place.base]) +
           (place.index == NO_REGISTER ? 0 : stop->general[place.index] << place.scale_shift);
}

static uint64_t sign_extended(uint64_t value, unsigned bytes)
{
    return (int64_t)(value << (64 - 8 * bytes)) >> (64 - 8 * bytes);
}

static bool holds(unsigned condition, uint64_t rflags)
{
    bool is_less = !(rflags & SIGN) != !(rflags & OVERFLOW);
    const bool truths[] = {
        rflags & OVERFLOW, rflags & CARRY,  rflags & ZERO, rflags & (CARRY | ZERO),
        rflags & SIGN,     rflags & PARITY, is_less,       is_less || (rflags & ZERO)};
    return truths[condition / 2] != condition % 2;
}

/* Returns false for an instruction that is not known here. The operands come with their signs. */
static bool calculate(const struct rule *rule, const uint64_t values[2], uint64_t *result,
                      uint64_t *rflags)
{
    unsigned shift = 64 - 8 * rule->operands[0].bytes;
    uint64_t left = values[0] << shift, right = values[1] << shift, top;
    bool carries = false, overflows = false;
    switch (rule->mnemonic) {
    case ZYDIS_MNEMONIC_MOVZX:
        *result = values[1] & UINT64_MAX >> (64 - 8 * rule->operands[1].bytes);
        return true;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_POP:
        *result = values[1];
        return true;
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_SUB:
        carries = __builtin_sub_overflow(left, right, &top);
        overflows = __builtin_sub_overflow((int64_t)left, (int64_t)right, &(int64_t){0});
        break;
    case ZYDIS_MNEMONIC_ADD:
        carries = __builtin_add_overflow(left, right, &top);
        overflows = __builtin_add_overflow((int64_t)left, (int64_t)right, &(int64_t){0});
        break;
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_AND:
        top = left & right;
        break;
    case ZYDIS_MNEMONIC_OR:
        top = left | right;
        break;
    case ZYDIS_MNEMONIC_XOR:
        top = left ^ right;
        break;
    default:
        return false;
    }
    *result = top >> shift;
    *rflags = (carries ? CARRY : 0) | (overflows ? OVERFLOW : 0) | (top ? 0 : ZERO) |
              (top >> 63 ? SIGN : 0) | (__builtin_parity((uint8_t)*result) ? 0 : PARITY);
    return true;
}

static bool read_operands(const struct way_stop *stop, const struct instruction *instruction,
                          const struct rule *rule, uint64_t values[2], struct rule_values *state,
                          struct rule_bits *sources)
{
    for (unsigned i = 0; i < 2; i++) {
        const struct operand_use *use = &rule->operands[i];
        values[i] = rule->immediate;
        if (use->file == OPERAND_GENERAL) {
            values[i] = sign_extended(stop->general[use->number] >> 8 * use->offset, use->bytes);
        } else if (use->file == OPERAND_MEMORY) {
            struct operand_place place = instruction->accesses[0].place;
            struct range bytes = range_at(address_of(stop, place), use->bytes);
            struct byte_origin lanes[2];
            if (use->writes || use->bytes > 8 || place.segment || place.is_narrow ||
                !shadow_allows(bytes.start, use->bytes) ||
                !program_read(&values[i], bytes.start, use->bytes))
                return false;
            values[i] = sign_extended(values[i], use->bytes);
            state->addresses[0] = bytes.start;
            contents_load(undefined_thread(thread_current()), bytes, &sources->operands[i], lanes);
        } else if (use->file != OPERAND_IMMEDIATE) {
            return false;
        }
    }
    return true;
}

static void write_register(struct way_stop *stop, const struct operand_use *use, uint64_t value)
{
    uint64_t mask = UINT64_MAX >> (64 - 8 * use->bytes) << 8 * use->offset;
    uint64_t *reg = &stop->general[use->number];
    *reg = (use->bytes == 4 ? 0 : *reg & ~mask) | (value << 8 * use->offset & mask);
}

static bool is_undefined_register(const struct way *way, int reg)
{
    return reg != NO_REGISTER && reg != RSP && way->undefined.tainted >> reg & 1 &&
           way->undefined.general[reg];
}

/* Turns @stop into the state after an instruction that does not branch. */
static bool run(struct way *way, struct way_stop *stop, const struct instruction *instruction)
{
    if (instruction->mnemonic == ZYDIS_MNEMONIC_NOP ||
        instruction->mnemonic == ZYDIS_MNEMONIC_ENDBR64)
        return true;
    const struct operand_place *place = &instruction->accesses[0].place;
    if (instruction->access_count &&
        (is_undefined_register(way, place->base) || is_undefined_register(way, place->index)))
        return false;
    const struct rule *rule = rule_of(instruction);
    struct rule_values state = {stop->general, way->rflags, {0}};
    struct rule_bits sources, results;
    uint64_t values[2], result, rflags = way->rflags;
    rule_gather(rule, &way->undefined, &sources);
    if (instruction->mnemonic == ZYDIS_MNEMONIC_LEA && !instruction->is_narrow)
        result = address_of(stop, instruction->operand);
    else if (rule->operand_count != 2 || rule->operands[0].bytes > 8 ||
             !read_operands(stop, instruction, rule, values, &state, &sources) ||
             !calculate(rule, values, &result, &rflags))
        return false;
    rule_apply(rule, &state, &sources, &results);
    rule_commit(rule, &results, &way->undefined);
    way->rflags = rflags;
    if (instruction->effects.flags_written || instruction->access_count)
        stop->tested |= instruction->effects.general_read;
    if (rule->operands[0].writes)
        write_register(stop, &rule->operands[0], result);
    if (instruction->mnemonic == ZYDIS_MNEMONIC_POP)
        stop->general[RSP] += instruction->effects.stack_step;
    return true;
}

/* Of a row of undefined tests that all lead to one place, only the way through all of them can
 * lead anywhere else. */
static bool branch(const struct way *way, struct way_stop *stop,
                   const struct instruction *instruction)
{
    bool is_undefined = (way->undefined.tainted & SET_BIT(SET_FLAGS)) &&
                        (way->undefined.conditions & rule_conditions_read(instruction));
    if (is_undefined && instruction->target == way->other_start)
        return true;
    if (is_undefined && stop->address != way->other_start)
        return false;
    if (is_undefined || holds(instruction->opcode & 15, way->rflags))
        stop->address = instruction->target;
    stop->has_decided |= !is_undefined;
    return true;
}

static void walk(struct way *way)
{
    struct instruction instruction;
    for (way->count = 1;
         fetch_instruction(way->stops[way->count - 1].address, &instruction) == DECODED;
         way->count++) {
        way->stops[way->count - 1].is_return = instruction.flow == FLOW_RETURN;
        if (way->count == STOPS_MAX)
            return;
        struct way_stop *stop = &way->stops[way->count];
        *stop = stop[-1];
        stop->address =
            instruction.flow == FLOW_JUMP ? instruction.target : stop->address + instruction.length;
        if (instruction.flow == FLOW_BRANCH ? !branch(way, stop, &instruction)
            : instruction.flow == FLOW_NEXT ? !run(way, stop, &instruction)
                                            : instruction.flow != FLOW_JUMP)
            return;
    }
}

/* Whether none of @registers is read from @address on. At a call or a return that cannot be seen,
 * and those of @spares are taken to have served only for a test. */
static bool are_unread(uint64_t address, uint16_t registers, uint16_t spares, int *budget)
{
    struct instruction instruction;
    for (; registers; address += instruction.length) {
        if ((*budget)-- <= 0)
            return !(registers & ~spares);
        if (fetch_instruction(address, &instruction) != DECODED ||
            (instruction.effects.general_read & registers))
            return false;
        registers &= ~instruction.effects.general_replaced;
        switch (instruction.flow) {
        case FLOW_NEXT:
            break;
        case FLOW_BRANCH:
            if (!are_unread(instruction.target, registers, spares, budget))
                return false;
            break;
        case FLOW_JUMP:
            return are_unread(instruction.target, registers, spares, budget);
        case FLOW_CALL:
        case FLOW_INDIRECT_CALL:
            if (registers & ARGUMENT_REGISTERS & ~spares)
                return false;
            registers &= ~SCRATCH_REGISTERS;
            break;
        case FLOW_RETURN:
            return !(registers & (1 << RAX | 1 << RDX) & ~spares) &&
                   !(registers & ~SCRATCH_REGISTERS);
        default:
            return !(registers & ~spares);
        }
    }
    return true;
}

static bool are_alike(const struct way_stop *first, const struct way_stop *second)
{
    uint16_t different = 0;
    for (unsigned reg = 0; reg < REGISTER_COUNT; reg++)
        different |= (first->general[reg] != second->general[reg]) << reg;
    return (first->has_decided || second->has_decided) && !(different & 1 << RSP) &&
           are_unread(first->address, different, first->tested | second->tested,
                      &(int){LOOK_AHEAD_MAX});
}

static bool meet(const struct way *first, const struct way *second)
{
    for (const struct way_stop *a = first->stops; a < first->stops + first->count; a++)
        for (const struct way_stop *b = second->stops; b < second->stops + second->count; b++)
            if (a->address == b->address || (a->is_return && b->is_return))
                return are_alike(a, b);
    return false;
}

bool detours_meet(const struct engine_thread *thread, const struct undefined_registers *undefined)
{
    static struct way ways[2];
    struct instruction instruction;
    engine_lock();
    bool do_meet = fetch_instruction(thread->rip, &instruction) == DECODED;
    const uint64_t starts[] = {instruction.target, thread->rip + instruction.length};
    for (unsigned i = 0; do_meet && i < ARRAY_COUNT(ways); i++) {
        ways[i].stops[0] = (struct way_stop){.address = starts[i]};
        memcpy(ways[i].stops[0].general, thread->registers, sizeof thread->registers);
        memcpy(&ways[i].undefined, undefined, offsetof(struct undefined_registers, masks));
        ways[i].undefined.tainted &= UINT16_MAX;
        ways[i].rflags = thread->rflags;
        ways[i].other_start = starts[1 - i];
        walk(&ways[i]);
    }
    do_meet = do_meet && meet(&ways[0], &ways[1]);
    engine_unlock();
    return do_meet;
}
