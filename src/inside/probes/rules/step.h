/* What the files of rules share. Each has a family: a table whose rows give some mnemonics a
 * function. rule_make finds an instruction's row, and rule_apply calls its function. */
#pragma once

#include "probes/rules/partial.h"
#include "probes/rules/rule.h"

/** The arguments of rule_apply. */
struct rule_step {
    const struct rule *rule;
    const struct rule_values *values;
    const struct rule_bits *sources;
    struct rule_bits *results;
};

/** A rule while it is being made. */
struct rule_draft {
    struct rule *rule;
    const struct instruction *instruction;
    const char *name;
    uint8_t flags_written;
    bool may_keep_flags;
};

/** Fills in each operand that is written. The results' `conditions` start as none, and it may set
 *  them as if the instruction made them all. Unless its row says otherwise, it sees a broadcast
 *  operand as a whole vector, and ignores the opmask. */
typedef void rule_function(const struct rule_step *step);

enum {
    ROW_KEEPS_PLACES = 1 << 0,
    ROW_TAKES_IMMEDIATE = 1 << 1, /* as its last source */
    ROW_HANDLES_OPMASK = 1 << 2,
    ROW_SAME_CANCELS = 1 << 3, /* one register as both sources gives a constant */

    /* An instruction that is not so takes the next row, which has no names. */
    ROW_IF_IMMEDIATE = 1 << 4,
    ROW_IF_OPMASK = 1 << 5,
    ROW_IF_STORE = 1 << 6,
    ROW_IF_THREE_OPERANDS = 1 << 7,
};

struct rule_row {
    const char *names; /* as for traits_is_among; the first row that has a name is taken */
    rule_function *apply;
    uint8_t sources; /* the last so many operands are the rule's `first` to `last` */
    uint8_t variant;
    uint8_t options;
    uint8_t lane_bytes;                   /* of the result; if 0, the name's ending tells */
    uint8_t source_lane_bytes;            /* if 0, the same */
    void (*prepare)(struct rule_draft *); /* may change all of the above in the rule */
};

/** Each ends with an empty row. */
extern const struct rule_row general_rules[], arithmetic_rules[], bit_rules[], comparison_rules[],
    mask_rules[], shuffle_rules[], lane_rules[], x87_rules[];

enum {
    RULE_FAMILY_COUNT = 9,

    /* The rows of the first family, which have no names. */
    ROW_DEFINED = 0, /* every result is */
    ROW_OTHER,       /* every result is undefined if any bit of a source is */
};

extern const struct rule_row *const rule_families[RULE_FAMILY_COUNT];

static inline const struct rule_row *rule_row_of(const struct rule *rule)
{
    return &rule_families[rule->family][rule->row];
}

/* For the functions that prepare. */

static inline void rule_use_row(struct rule *rule, unsigned row_of_first_family)
{
    rule->family = 0;
    rule->row = row_of_first_family;
}

static inline void rule_swap_operands(struct rule *rule, unsigned a, unsigned b)
{
    struct operand_use use = rule->operands[a];
    rule->operands[a] = rule->operands[b];
    rule->operands[b] = use;
}

static inline bool rule_same_register(const struct rule *rule, unsigned a, unsigned b)
{
    const struct operand_use *one = &rule->operands[a], *other = &rule->operands[b];
    return one->file < OPERAND_MEMORY && one->file == other->file && one->number == other->number &&
           one->offset == other->offset;
}

/** The first operand that is @reg, or `operand_count`. */
unsigned rule_find_general(const struct rule *rule, enum reg reg);

/** The size that b, w, d or q stands for in a mnemonic. */
unsigned rule_letter_bytes(char letter);

/** For a move from operand 1 to operand 0: sets `is_copy` if it is one. */
void rule_prepare_copy(struct rule_draft *draft);

/** Narrows each mask register to the width that the name's ending gives. */
void rule_prepare_masks(struct rule_draft *draft);

/* Lanes have at most 8 bytes. */

static inline unsigned words_in(unsigned bytes)
{
    return (bytes + 7) / 8;
}

static inline uint64_t lane_get(const union operand_bits *bits, unsigned lane, unsigned bytes)
{
    unsigned at = lane * bytes;
    return bits->words[at / 8] >> at % 8 * 8 & ones_in_bytes(bytes);
}

static inline void lane_set(union operand_bits *bits, unsigned lane, unsigned bytes, uint64_t to)
{
    unsigned at = lane * bytes;
    uint64_t place = ones_in_bytes(bytes) << at % 8 * 8;
    bits->words[at / 8] = (bits->words[at / 8] & ~place) | (to << at % 8 * 8 & place);
}

/** The top bit of each lane of a word. */
static inline uint64_t lanes_tops(unsigned bytes)
{
    static const uint64_t tops[] = {0x8080808080808080, 0x8000800080008000, 0x8000000080000000,
                                    0x8000000000000000};
    return tops[__builtin_ctz(bytes)];
}

/** All ones in each lane of @word that has a bit set. */
static inline uint64_t lanes_spread(uint64_t word, unsigned bytes)
{
    uint64_t tops = lanes_tops(bytes), set = (((word & ~tops) + ~tops) | word) & tops;
    return set | (set - (set >> (8 * bytes - 1)));
}

/** The top bits of the lanes in @vector_bytes, side by side. One product gathers those of a word.
 */
static inline uint64_t lanes_signs(const union operand_bits *bits, unsigned vector_bytes,
                                   unsigned bytes)
{
    static const uint64_t factors[] = {0x0002040810204081, 0x0000200040008001, 0x80000001, 1};
    unsigned size = __builtin_ctz(bytes), in_word = 8 >> size;
    uint64_t signs = 0;
    for (unsigned i = 0; i < vector_bytes / 8; i++)
        signs |= (bits->words[i] & lanes_tops(bytes)) * factors[size] >> (64 - in_word)
                                                                             << i * in_word;
    return signs;
}

/* For the functions that apply. Operands are given by their index. */

/** An operand's real bytes, with a broadcast one repeated. */
void step_read(const struct rule_step *step, unsigned operand, union operand_bits *out);

/** The real value of an operand of at most 8 bytes. An immediate has its sign. */
static inline uint64_t step_value(const struct rule_step *step, unsigned operand)
{
    const struct operand_use *use = &step->rule->operands[operand];
    if (likely(use->file == OPERAND_GENERAL))
        return step->values->general[use->number] >> 8 * use->offset;
    if (likely(use->file == OPERAND_IMMEDIATE))
        return step->rule->immediate;
    union operand_bits bits;
    step_read(step, operand, &bits);
    return bits.words[0];
}

static inline const union operand_bits *step_source(const struct rule_step *step, unsigned operand)
{
    return &step->sources->operands[operand];
}

static inline uint64_t step_undefined(const struct rule_step *step, unsigned operand)
{
    return step->sources->operands[operand].words[0];
}

/** The low @bytes of an operand. */
static inline struct partial step_number(const struct rule_step *step, unsigned operand,
                                         unsigned bytes)
{
    uint64_t all = ones_in_bytes(bytes);
    return (struct partial){step_value(step, operand) & all, step_undefined(step, operand) & all};
}

/** One lane of an operand, whose real bytes step_read has put in @values. */
static inline struct partial step_lane(const struct rule_step *step, unsigned operand,
                                       const union operand_bits *values, unsigned lane,
                                       unsigned bytes)
{
    return (struct partial){lane_get(values, lane, bytes),
                            lane_get(step_source(step, operand), lane, bytes)};
}

/** Sets a result of at most 8 bytes. */
static inline void step_put(const struct rule_step *step, unsigned operand, uint64_t undefined)
{
    step->results->operands[operand].words[0] =
        undefined & ones_in_bytes(step->rule->operands[operand].bytes);
}

/** Makes operand 0 defined, and returns it. */
static inline union operand_bits *step_clear_result(const struct rule_step *step)
{
    union operand_bits *result = step->results->operands;
    for (unsigned i = 0; i < words_in(step->rule->operands[0].bytes); i++)
        result->words[i] = 0;
    return result;
}

/** Whether any of the operands from @first to @last has an undefined bit. */
bool step_has_undefined(const struct rule_step *step, unsigned first, unsigned last);

/** Makes each operand that is written, and the conditions, wholly defined or wholly undefined. */
void step_fill_results(const struct rule_step *step, bool is_undefined);

/** The lanes that the opmask selects, which are all if there is none. */
struct partial step_opmask(const struct rule_step *step);

/** What ROW_DEFINED does, and what ROW_OTHER does, which returns whether a source had some. */
void step_define_all(const struct rule_step *step);
bool step_taint_all(const struct rule_step *step);

/** Operand 0 gets operand `last`, cut short or extended with zeros. */
void step_move(const struct rule_step *step);

/** Operands 0 and 1 change places. */
void step_exchange(const struct rule_step *step);

/** Brings the opmask to bear on operand 0 of the results. */
void masks_apply_opmask(const struct rule_step *step);

/** The parts of rule_gather and rule_commit for x87 and MMX. */
void x87_gather(const struct rule *rule, const struct undefined_registers *registers,
                struct rule_bits *sources);
void x87_commit(const struct rule *rule, const struct rule_bits *results,
                struct undefined_registers *registers);
