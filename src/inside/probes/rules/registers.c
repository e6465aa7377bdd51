/* Moves undefined bits between a thread's registers and an instruction's operands. */
#include "probes/rules/step.h"

enum {
    VECTOR_WORDS = RULE_OPERAND_BYTES / 8,
};

static inline uint64_t ones_if_among(uint64_t set, unsigned member)
{
    return -(set >> member & 1);
}

static inline uint64_t with_member(uint64_t set, unsigned member, bool is_in)
{
    return (set & ~(UINT64_C(1) << member)) | (uint64_t)is_in << member;
}

void rule_gather(const struct rule *rule, const struct undefined_registers *registers,
                 struct rule_bits *sources)
{
    uint64_t tainted = registers->tainted;
    sources->conditions = registers->conditions & ones_if_among(tainted, SET_FLAGS);
    sources->opmask = 0;
    if (unlikely(rule->opmask))
        sources->opmask = registers->masks[rule->opmask] & ones_in_bits(rule->lane_count) &
                          ones_if_among(tainted, SET_MASKS + rule->opmask);
    tainted = with_member(tainted, SET_FLAGS, false);

    union operand_bits *bits = sources->operands;
    for (const struct operand_use *use = rule->operands, *end = use + rule->operand_count;
         use < end; use++, bits++) {
        uint64_t wanted = use->reads ? tainted : 0, low = ones_in_bytes(use->bytes);
        unsigned number = use->number;
        if (likely(use->file == OPERAND_GENERAL)) {
            bits->words[0] = registers->general[number] >> 8 * use->offset & low &
                             ones_if_among(wanted, SET_GENERAL + number);
        } else if (use->file == OPERAND_VECTOR) {
            uint64_t all = low & ones_if_among(wanted, SET_VECTORS + number);
            for (unsigned i = 0; i < words_in(use->bytes); i++)
                bits->words[i] = registers->vectors[number].words[i] & all;
        } else if (use->file == OPERAND_IMMEDIATE) {
            bits->words[0] = 0;
        } else if (use->file == OPERAND_MASK) {
            bits->words[0] =
                registers->masks[number] & low & ones_if_among(wanted, SET_MASKS + number);
        }
    }
    if (unlikely(rule->reads >> SET_X87 & 1))
        x87_gather(rule, registers, sources);
}

/* These two return whether the register has an undefined bit. */
static inline bool commit_general(const struct operand_use *use, uint64_t undefined, uint64_t *to,
                                  uint64_t was_tainted)
{
    if (unlikely(use->bytes < 4)) {
        uint64_t place = ones_in_bytes(use->bytes) << 8 * use->offset;
        undefined = (*to & was_tainted & ~place) | undefined << 8 * use->offset;
    }
    *to = undefined;
    return undefined;
}

static inline bool commit_vector(const struct operand_use *use, const union operand_bits *from,
                                 union operand_bits *to, uint64_t was_tainted)
{
    uint64_t kept = use->clears_rest ? 0 : was_tainted;
    uint64_t any = (to->words[0] & kept & ~ones_in_bytes(use->bytes)) | from->words[0];
    to->words[0] = any;
    unsigned i = 1;
    for (; i < words_in(use->bytes); i++) {
        to->words[i] = from->words[i];
        any |= from->words[i];
    }
    if (!any && !kept)
        return false;
    for (; i < VECTOR_WORDS; i++) {
        to->words[i] &= kept;
        any |= to->words[i];
    }
    return any;
}

static uint64_t zero_vectors(struct undefined_registers *registers, uint64_t tainted,
                             unsigned first_word)
{
    for (unsigned left = tainted >> SET_VECTORS & UINT16_MAX; left; left &= left - 1) {
        unsigned number = __builtin_ctz(left);
        uint64_t *words = registers->vectors[number].words, any = 0;
        for (unsigned i = 0; i < VECTOR_WORDS; i++) {
            words[i] &= ones_if(i < first_word);
            any |= words[i];
        }
        tainted = with_member(tainted, SET_VECTORS + number, any);
    }
    return tainted;
}

/* Where xadd or mulx has one register for two results, the first operand's is what stays. */
void rule_commit(const struct rule *rule, const struct rule_bits *results,
                 struct undefined_registers *registers)
{
    uint64_t tainted = registers->tainted;
    if (rule->writes >> SET_FLAGS & 1) {
        registers->conditions = results->conditions;
        tainted = with_member(tainted, SET_FLAGS, results->conditions);
    }
    for (unsigned i = rule->operand_count; i--;) {
        const struct operand_use *use = &rule->operands[i];
        const union operand_bits *bits = &results->operands[i];
        unsigned number = use->number;
        if (!use->writes)
            continue;
        if (likely(use->file == OPERAND_GENERAL && number != RSP)) {
            bool has_any = commit_general(use, bits->words[0], &registers->general[number],
                                          ones_if_among(tainted, SET_GENERAL + number));
            tainted = with_member(tainted, SET_GENERAL + number, has_any);
        } else if (use->file == OPERAND_VECTOR) {
            bool has_any = commit_vector(use, bits, &registers->vectors[number],
                                         ones_if_among(tainted, SET_VECTORS + number));
            tainted = with_member(tainted, SET_VECTORS + number, has_any);
        } else if (use->file == OPERAND_MASK) {
            registers->masks[number] = bits->words[0];
            tainted = with_member(tainted, SET_MASKS + number, bits->words[0]);
        }
    }
    if (unlikely(rule->zeroes_vectors))
        tainted = zero_vectors(registers, tainted, rule->variant);
    registers->tainted = tainted;
    if (unlikely(rule->writes >> SET_X87 & 1))
        x87_commit(rule, results, registers);
}
