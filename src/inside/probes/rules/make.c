/* Finds an instruction's row, and works out all that does not depend on values. */
#include <string.h>

#include "engine/x86/traits.h"
#include "probes/rules/conditions.h"
#include "probes/rules/step.h"

_Static_assert(offsetof(struct rule, operands) <= 64, "A rule is copied into the cache.");

static unsigned conditions_of_flags(unsigned flags)
{
    return conditions_if(flags & EFFECT_CARRY, CONDITION_BELOW) |
           conditions_if(flags & EFFECT_PARITY, CONDITION_PARITY) |
           conditions_if(flags & EFFECT_ADJUST, CONDITION_ADJUST) |
           conditions_if(flags & EFFECT_ZERO, CONDITION_EQUAL) |
           conditions_if(flags & EFFECT_SIGN, CONDITION_SIGN) |
           conditions_if(flags & EFFECT_OVERFLOW, CONDITION_OVERFLOW);
}

uint16_t rule_conditions_read(const struct instruction *instruction)
{
    /* The kernel only gives the flags back, and `repe` looks at those that it has just made. */
    if (instruction->flow == FLOW_SYSTEM_CALL || instruction->flow == FLOW_TRAP ||
        instruction->repeat)
        return 0;
    switch (instruction->effects.flags_read) {
    case EFFECT_CARRY | EFFECT_ZERO:
        return CONDITION_NOT_ABOVE;
    case EFFECT_SIGN | EFFECT_OVERFLOW:
        return CONDITION_LESS;
    case EFFECT_SIGN | EFFECT_OVERFLOW | EFFECT_ZERO:
        return CONDITION_NOT_GREATER;
    default:
        return conditions_of_flags(instruction->effects.flags_read);
    }
}

unsigned rule_find_general(const struct rule *rule, enum reg reg)
{
    unsigned i = 0;
    while (i < rule->operand_count &&
           (rule->operands[i].file != OPERAND_GENERAL || rule->operands[i].number != reg))
        i++;
    return i;
}

unsigned rule_letter_bytes(char letter)
{
    return letter == 'b' ? 1 : letter == 'w' ? 2 : letter == 'd' ? 4 : 8;
}

/* Translated code may do a copy itself, and knows neither rsp nor the x87 stack. */
static bool is_plain(const struct operand_use *use)
{
    return use->file == OPERAND_GENERAL
               ? use->number != RSP
               : use->file == OPERAND_VECTOR || use->file == OPERAND_MASK ||
                     use->file == OPERAND_MEMORY;
}

void rule_prepare_copy(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    const struct operand_use *to = &rule->operands[0], *from = &rule->operands[1];
    bool is_masked = draft->instruction->access_count && !draft->instruction->repeat &&
                     draft->instruction->accesses->shape != ACCESS_PLAIN;
    rule->is_copy = rule->operand_count == 2 && to->bytes == from->bytes && is_plain(to) &&
                    is_plain(from) && !rule->opmask && !is_masked;
}

void rule_prepare_masks(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    for (unsigned i = 0; i < rule->operand_count; i++) {
        if (rule->operands[i].file == OPERAND_MASK)
            rule->operands[i].bytes = rule->lane_bytes;
    }
}

/* A family in the high byte, and a row in the low one. */
static unsigned find_row(const char *name)
{
    for (unsigned family = 1; family < RULE_FAMILY_COUNT; family++) {
        const struct rule_row *rows = rule_families[family];
        for (unsigned row = 0; rows[row].apply; row++) {
            if (rows[row].names && traits_is_among(name, rows[row].names))
                return family << 8 | row;
        }
    }
    return ROW_OTHER;
}

static bool ends_with_immediate(const struct rule *rule)
{
    return rule->operand_count && rule->operands[rule->operand_count - 1].file == OPERAND_IMMEDIATE;
}

static void choose_row(struct rule *rule, const char *name)
{
    static uint16_t known[ZYDIS_MNEMONIC_MAX_VALUE + 1];
    unsigned mnemonic = rule->mnemonic;
    /* Zydis has one name for a string's and for a scalar's cmpsd. */
    if (mnemonic == ZYDIS_MNEMONIC_CMPSD && rule->operands[0].file == OPERAND_MEMORY) {
        mnemonic = ZYDIS_MNEMONIC_CMP;
        name = "cmp";
    }
    if (!known[mnemonic])
        known[mnemonic] = find_row(name);
    rule->family = known[mnemonic] >> 8;
    rule->row = known[mnemonic] & 0xff;

    unsigned unmet = (ends_with_immediate(rule) ? 0 : ROW_IF_IMMEDIATE) |
                     (rule->opmask ? 0 : ROW_IF_OPMASK) |
                     (rule->operands[0].file == OPERAND_MEMORY ? 0 : ROW_IF_STORE) |
                     (rule->operand_count == 3 ? 0 : ROW_IF_THREE_OPERANDS);
    while (rule_row_of(rule)->options & unmet)
        rule->row++;
}

static void choose_sources(struct rule *rule)
{
    const struct rule_row *row = rule_row_of(rule);
    unsigned end = rule->operand_count;
    while (!(row->options & ROW_TAKES_IMMEDIATE) && end &&
           rule->operands[end - 1].file == OPERAND_IMMEDIATE)
        end--;
    bool fits = end >= row->sources;
    for (unsigned i = 0; i < rule->operand_count; i++)
        fits &= rule->operands[i].bytes <= RULE_OPERAND_BYTES;
    if (!fits) {
        rule_use_row(rule, ROW_OTHER);
    } else if (row->sources) {
        rule->first = end - row->sources;
        rule->last = end - 1;
    }
}

/* An ending of "pd" or "sd" means a double, but not in pabsd, vpcmpd and the like. */
static unsigned lane_bytes_by_name(const char *name)
{
    const char *last = name + strlen(name) - 1;
    switch (*last) {
    case '8':
        return 1;
    case '6':
    case 'h':
        return 2;
    case '2':
    case 's':
        return 4;
    case 'd':
        name += *name == 'v' ? 1 : 0;
        bool is_integer = *name == 'p' && strncmp(name, "perm", 4) != 0;
        return !is_integer && (last[-1] == 'p' || last[-1] == 's') ? 8 : 4;
    default:
        return rule_letter_bytes(*last);
    }
}

static void describe_lanes(struct rule *rule, const char *name)
{
    const struct rule_row *row = rule_row_of(rule);
    const struct operand_use *result = rule->operands;
    rule->lane_bytes = row->lane_bytes ? row->lane_bytes : lane_bytes_by_name(name);
    rule->source_lane_bytes = row->source_lane_bytes ? row->source_lane_bytes : rule->lane_bytes;
    unsigned bytes = rule->vector_bytes;
    if (result->file == OPERAND_VECTOR || result->file == OPERAND_MEMORY)
        bytes = min_u64(bytes, result->bytes);
    rule->lane_count = bytes / rule->lane_bytes;
}

/* A merging opmask keeps lanes of operand 0, which is then never one of the two. */
static void cancel_same_sources(struct rule *rule)
{
    if (!(rule_row_of(rule)->options & ROW_SAME_CANCELS) ||
        !rule_same_register(rule, rule->first, rule->last))
        return;
    rule->operands[rule->first].reads = rule->operands[rule->last].reads = false;
    rule_use_row(rule, ROW_DEFINED);
}

/* A flag that the manuals leave undefined counts as made, since no program may rely on its old
 * value. */
static void describe_conditions(struct rule *rule, unsigned flags_written)
{
    unsigned touched = conditions_with_compounds(conditions_of_flags(flags_written));
    unsigned with_old = conditions_with_compounds(conditions_of_flags(~flags_written));
    rule->conditions_made = CONDITIONS_ALL & ~with_old;
    rule->conditions_kept = CONDITIONS_ALL & ~touched;
}

static uint64_t set_of(const struct operand_use *use)
{
    switch (use->file) {
    case OPERAND_GENERAL:
        return use->number == RSP ? 0 : UINT64_C(1) << (SET_GENERAL + use->number);
    case OPERAND_VECTOR:
        return UINT64_C(1) << (SET_VECTORS + use->number);
    case OPERAND_MASK:
        return UINT64_C(1) << (SET_MASKS + use->number);
    case OPERAND_MMX:
    case OPERAND_X87:
        return UINT64_C(1) << SET_X87;
    default:
        return 0;
    }
}

static bool writes_whole_register(const struct operand_use *use)
{
    if (use->file == OPERAND_MMX || use->file == OPERAND_X87)
        return false;
    return use->clears_rest || (use->file == OPERAND_GENERAL && use->bytes == 8);
}

static void describe_sets(const struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    for (const struct operand_use *use = rule->operands; use < rule->operands + rule->operand_count;
         use++) {
        if (use->reads || (use->writes && !writes_whole_register(use)))
            rule->reads |= set_of(use);
        if (use->writes)
            rule->writes |= set_of(use);
    }
    if (rule->opmask)
        rule->reads |= UINT64_C(1) << (SET_MASKS + rule->opmask);
    if (rule->x87_pops > 0 || rule->sets_x87_status) {
        rule->reads |= UINT64_C(1) << SET_X87;
        rule->writes |= UINT64_C(1) << SET_X87;
    }
    bool keeps_some = draft->may_keep_flags || rule->conditions_made != CONDITIONS_ALL;
    if (rule->conditions_read || (draft->flags_written && keeps_some))
        rule->reads |= UINT64_C(1) << SET_FLAGS;
    if (draft->flags_written)
        rule->writes |= UINT64_C(1) << SET_FLAGS;
    rule->replaces = rule->writes & ~(UINT64_C(1) << SET_X87);
}

void rule_make(struct rule *out, const struct instruction *instruction)
{
    struct instruction one_round = *instruction;
    one_round.repeat = REPEAT_NONE;
    struct computation computation;
    decode_computation(&one_round, &computation);
    *out = (struct rule){
        .immediate = computation.immediate,
        .mnemonic = instruction->mnemonic,
        .conditions_read = rule_conditions_read(instruction),
        .displacement = computation.displacement,
        .vector_bytes = computation.vector_bytes,
        .opmask = computation.opmask,
        .x87_pops = computation.x87_pops,
        .is_zeroing = computation.is_zeroing,
        .operand_count = computation.operand_count,
    };
    memcpy(out->operands, computation.operands, sizeof out->operands);

    choose_row(out, computation.name);
    choose_sources(out);
    describe_lanes(out, computation.name);
    struct rule_draft draft = {out, instruction, computation.name,
                               .flags_written = instruction->effects.flags_written};
    const struct rule_row *row = rule_row_of(out);
    out->variant = row->variant;
    out->keeps_places = row->options & ROW_KEEPS_PLACES;
    if (row->prepare)
        row->prepare(&draft);
    cancel_same_sources(out);

    out->is_indirect = out->opmask && !(rule_row_of(out)->options & ROW_HANDLES_OPMASK);
    for (unsigned i = 0; i < out->operand_count; i++)
        out->is_indirect |= out->operands[i].is_broadcast;
    describe_conditions(out, draft.flags_written);
    describe_sets(&draft);
}
