#include "propagate.h"

#include <string.h>

#include "engine/x86/access.h"

enum {
    RUBBISH = 0xa5,
    DIRECTION = 6, /* among a machine's flags */
};

struct range machine_register(unsigned member)
{
    if (member == SET_X87)
        return range_at(offsetof(struct machine, x87), sizeof processor_bits.x87);
    if (member >= SET_MASKS)
        return range_at(offsetof(struct machine, masks) + 8 * (member - SET_MASKS), 8);
    if (member >= SET_VECTORS)
        return range_at(offsetof(struct machine, vectors) + VECTOR_BYTES * (member - SET_VECTORS),
                        VECTOR_BYTES);
    return range_at(8 * member, 8);
}

static uint64_t address_of(const struct access *access, const struct machine *state, unsigned lane)
{
    static struct engine_thread thread;
    memcpy(thread.registers, state->general, sizeof state->general);
    if (access->shape == ACCESS_GATHERED)
        return access_lane_address(&thread, access, lane);
    return access->shape >= ACCESS_MASKED ? access_start(&thread, access)
                                          : access_address(&thread, access->place);
}

size_t machine_operand(const struct instruction *instruction, const struct operand_use *use,
                       const struct machine *state, unsigned lane)
{
    switch (use->file) {
    case OPERAND_GENERAL:
        return 8 * use->number + use->offset;
    case OPERAND_VECTOR:
        return machine_register(SET_VECTORS + use->number).start;
    case OPERAND_MASK:
        return machine_register(SET_MASKS + use->number).start;
    case OPERAND_MMX:
        return offsetof(struct machine, x87) + 16 * use->number;
    case OPERAND_X87:
        return offsetof(struct machine, x87) + 16 * ((processor_x87_top(state) + use->number) % 8);
    default:
        return offsetof(struct machine, memory) - PROCESSOR_DATA +
               address_of(&instruction->accesses[use->number], state, lane);
    }
}

static void *place_in(struct undefined_registers *registers, unsigned member)
{
    if (member == SET_X87)
        return registers->x87;
    if (member >= SET_MASKS)
        return &registers->masks[member - SET_MASKS];
    if (member >= SET_VECTORS)
        return &registers->vectors[member - SET_VECTORS];
    return &registers->general[member];
}

static bool has_any(const struct undefined_machine *undefined, unsigned member)
{
    static const uint8_t zeros[sizeof undefined->bits.x87];
    struct range at = machine_register(member);
    if (member == SET_FLAGS)
        return undefined->conditions;
    return (member == SET_X87 && undefined->bits.outcome.x87_status) ||
           memcmp((const uint8_t *)&undefined->bits + at.start, zeros, range_size(at)) != 0;
}

/* A register that is wholly defined is left with rubbish, as translated code may leave it. */
static void load_registers(struct undefined_registers *out,
                           const struct undefined_machine *undefined)
{
    memset(out, RUBBISH, sizeof *out);
    out->tainted = 0;
    for (unsigned member = 0; member <= SET_X87; member++) {
        if (!has_any(undefined, member))
            continue;
        struct range at = machine_register(member);
        out->tainted |= UINT64_C(1) << member;
        if (member == SET_FLAGS)
            out->conditions = undefined->conditions;
        else
            memcpy(place_in(out, member), (const uint8_t *)&undefined->bits + at.start,
                   range_size(at));
        if (member == SET_X87)
            out->x87_status = undefined->bits.outcome.x87_status;
    }
}

static const char *store_registers(struct undefined_machine *undefined,
                                   struct undefined_registers *registers)
{
    const char *wrong = NULL;
    for (unsigned member = 0; member <= SET_X87; member++) {
        bool is_tainted = registers->tainted >> member & 1;
        struct range at = machine_register(member);
        uint8_t *to = (uint8_t *)&undefined->bits + at.start;
        if (member == SET_FLAGS)
            undefined->conditions = is_tainted ? registers->conditions : 0;
        else if (is_tainted)
            memcpy(to, place_in(registers, member), range_size(at));
        else
            memset(to, 0, range_size(at));
        if (member == SET_X87)
            undefined->bits.outcome.x87_status = is_tainted ? registers->x87_status : 0;
        if (is_tainted && !has_any(undefined, member))
            wrong = "leaves a defined register among the tainted";
    }
    return wrong;
}

/* The lanes of a gather or a scatter lie apart, and anything else is one piece. */
static unsigned piece_bytes(const struct instruction *instruction, const struct operand_use *use)
{
    const struct access *access = &instruction->accesses[use->number];
    return access->shape == ACCESS_GATHERED ? access->lane_bytes : use->bytes;
}

static void load_memory(const struct instruction *instruction, const struct operand_use *use,
                        const struct machine *state, const struct machine *undefined,
                        union operand_bits *out)
{
    unsigned bytes = piece_bytes(instruction, use);
    memset(out, 0, align_up(use->bytes, 8));
    for (unsigned lane = 0; lane < use->bytes / bytes; lane++)
        memcpy(out->bytes + lane * bytes,
               (const uint8_t *)undefined + machine_operand(instruction, use, state, lane), bytes);
}

/* Lanes of a scatter may share an address, so only those that may be selected are stored. */
static void store_memory(const struct instruction *instruction, const struct operand_use *use,
                         const struct machine *state, struct machine *undefined,
                         const union operand_bits *bits, uint64_t undefined_opmask)
{
    const struct access *access = &instruction->accesses[use->number];
    unsigned bytes = piece_bytes(instruction, use);
    uint64_t lanes =
        access->shape == ACCESS_GATHERED ? access_active_lanes(access) | undefined_opmask : 1;
    for (; lanes; lanes &= lanes - 1) {
        unsigned lane = __builtin_ctzll(lanes);
        memcpy((uint8_t *)undefined + machine_operand(instruction, use, state, lane),
               bits->bytes + lane * bytes, bytes);
    }
}

static bool is_padded(const struct operand_use *use, const union operand_bits *bits)
{
    return use->bytes % 8 == 0 || !(bits->words[use->bytes / 8] >> use->bytes % 8 * 8);
}

const char *propagate(const struct instruction *instruction, const struct rule *rule,
                      const struct machine *state, struct undefined_machine *undefined)
{
    static const uint16_t flag_bits[] = {0x1, 0x4, 0x10, 0x40, 0x80, 0x800};
    struct rule_values values = {.general = state->general};
    for (unsigned i = 0; i < DIRECTION; i++)
        values.rflags |= state->flags[i] ? flag_bits[i] : 0;
    for (unsigned i = 0; i < instruction->access_count; i++)
        values.addresses[i] = address_of(&instruction->accesses[i], state, 0);

    struct undefined_registers registers;
    struct rule_bits sources, results;
    memset(&sources, RUBBISH, sizeof sources);
    memset(&results, RUBBISH, sizeof results);
    load_registers(&registers, undefined);
    rule_gather(rule, &registers, &sources);
    for (unsigned i = 0; i < rule->operand_count; i++) {
        const struct operand_use *use = &rule->operands[i];
        if (use->file == OPERAND_MEMORY)
            load_memory(instruction, use, state, &undefined->bits, &sources.operands[i]);
        if (use->reads && !is_padded(use, &sources.operands[i]))
            return "has bits beyond a source";
    }
    rule_apply(rule, &values, &sources, &results);
    rule_commit(rule, &results, &registers);
    for (unsigned i = 0; i < rule->operand_count; i++) {
        const struct operand_use *use = &rule->operands[i];
        if (use->writes && !is_padded(use, &results.operands[i]))
            return "has bits beyond a result";
        if (use->writes && use->file == OPERAND_MEMORY)
            store_memory(instruction, use, state, &undefined->bits, &results.operands[i],
                         sources.opmask);
    }
    return store_registers(undefined, &registers);
}
