/* Comparisons of lanes, tests of whole vectors and masks, and the string instructions of SSE4.2. */
#include "probes/rules/conditions.h"
#include "probes/rules/step.h"

/* The low three bits are as in the immediate of vpcmp. */
enum {
    RELATION_EQUAL,
    RELATION_LESS,
    RELATION_NOT_GREATER,
    RELATION_NEVER,
    RELATION_ORDER = 3,
    RELATION_NEGATED = 1 << 2,
    RELATION_UNSIGNED = 1 << 3,
    RELATION_DISJOINT = 1 << 4,
};

/* Whether @relation holds, as a number of one bit. */
static inline struct partial relate(unsigned relation, struct partial a, struct partial b,
                                    unsigned bytes)
{
    struct partial holds = {0, 0};
    if (relation & RELATION_DISJOINT) {
        holds = partial_is_zero(partial_and(a, b));
    } else if ((relation & RELATION_ORDER) == RELATION_EQUAL) {
        holds = partial_is_zero(partial_xor(a, b));
    } else if ((relation & RELATION_ORDER) != RELATION_NEVER) {
        uint64_t sign = relation & RELATION_UNSIGNED ? 0 : sign_bit(bytes);
        a = partial_flip(a, sign);
        b = partial_flip(b, sign);
        bool is_strict = (relation & RELATION_ORDER) == RELATION_LESS;
        bool must =
            is_strict ? partial_most(a) < partial_least(b) : partial_most(a) <= partial_least(b);
        bool may =
            is_strict ? partial_least(a) < partial_most(b) : partial_least(a) <= partial_most(b);
        holds = (struct partial){must, may != must};
    }
    return partial_flip(holds, relation & RELATION_NEGATED ? 1 : 0);
}

/* Compares @lanes by their values, and returns a bit for each. */
static struct partial relate_lanes(const struct rule_step *step, uint64_t lanes)
{
    const struct rule *rule = step->rule;
    unsigned bytes = rule->lane_bytes;
    union operand_bits left, right;
    step_read(step, rule->first, &left);
    step_read(step, rule->last, &right);
    struct partial all = {0, 0};
    for (; lanes; lanes &= lanes - 1) {
        unsigned lane = __builtin_ctzll(lanes);
        struct partial holds =
            relate(rule->variant, step_lane(step, rule->first, &left, lane, bytes),
                   step_lane(step, rule->last, &right, lane, bytes), bytes);
        all.value |= holds.value << lane;
        all.undefined |= holds.undefined << lane;
    }
    return all;
}

/* A lane that is wholly undefined may equal anything, so a search for a byte needs no values. */
static void compare_lanes(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step->results->operands;
    unsigned bytes = rule->lane_bytes;
    uint64_t in_part = 0;
    for (unsigned i = 0; i < rule->vector_bytes / 8U; i++) {
        uint64_t given =
            step_source(step, rule->first)->words[i] | step_source(step, rule->last)->words[i];
        result->words[i] = lanes_spread(given, bytes);
        in_part |= result->words[i] ^ given;
    }
    bool needs_values = in_part || (rule->variant & (RELATION_ORDER | RELATION_DISJOINT));
    bool gives_mask = rule->operands[0].file == OPERAND_MASK;
    if (likely(!needs_values && !gives_mask))
        return;

    uint64_t doubtful = lanes_signs(result, rule->vector_bytes, bytes);
    struct partial holds = {0, doubtful};
    if ((doubtful && needs_values) || step->sources->opmask)
        holds = relate_lanes(step, doubtful | step->sources->opmask);
    if (gives_mask) {
        bool any = holds.undefined | step->sources->opmask;
        result->words[0] = any ? partial_and(holds, step_opmask(step)).undefined : 0;
        return;
    }
    for (uint64_t left = doubtful & ~holds.undefined; left; left &= left - 1)
        lane_set(result, __builtin_ctzll(left), bytes, 0);
}

static void prepare_relation(struct rule_draft *draft)
{
    draft->rule->variant |= draft->rule->immediate & (RELATION_ORDER | RELATION_NEGATED);
}

enum {
    TEST_ALL_BITS,
    TEST_SIGNS,
    TEST_UNION, /* kortest */
};

/* Two sets of bits are made, and the zero flag and the carry say whether they are empty. */
static void test_whole(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    if (!step_has_undefined(step, 0, 1))
        return;
    union operand_bits left, right;
    step_read(step, 0, &left);
    step_read(step, 1, &right);
    uint64_t tested = rule->variant == TEST_SIGNS ? lanes_tops(rule->lane_bytes)
                                                  : ones_in_bytes(rule->operands[0].bytes);
    struct partial for_zero = {0, 0}, for_carry = {0, 0};
    for (unsigned i = 0; i < words_in(rule->operands[0].bytes); i++) {
        struct partial a = {left.words[i] & tested, step_source(step, 0)->words[i] & tested};
        struct partial b = {right.words[i] & tested, step_source(step, 1)->words[i] & tested};
        if (rule->variant == TEST_UNION) {
            for_zero = partial_or(a, b);
            for_carry = partial_flip(for_zero, tested);
            break;
        }
        for_zero = partial_or(for_zero, partial_and(a, b));
        if (!rule_same_register(rule, 0, 1))
            for_carry = partial_or(for_carry, partial_and(partial_flip(a, tested), b));
    }
    struct partial zero = partial_is_zero(for_zero), carry = partial_is_zero(for_carry);
    step->results->conditions =
        conditions_if(zero.undefined, CONDITION_EQUAL | CONDITION_NOT_GREATER) |
        conditions_if(carry.undefined, CONDITION_BELOW) |
        conditions_if(partial_or(zero, carry).undefined, CONDITION_NOT_ABOVE);
}

static void compare_scalars(const struct rule_step *step)
{
    uint64_t undefined = step_undefined(step, 0) | step_undefined(step, 1);
    step->results->conditions = conditions_with_compounds(
        conditions_if(undefined & ones_in_bytes(step->rule->lane_bytes),
                      CONDITION_EQUAL | CONDITION_PARITY | CONDITION_BELOW));
}

enum {
    STRING_ENDS_WITH_ZERO,
    STRING_HAS_LENGTH,
    STRING_BYTES = 16,
};

/* Whether an undefined bit may lie in the string that @operand holds, or in its end. */
static bool is_string_undefined(const struct rule_step *step, unsigned operand)
{
    const struct rule *rule = step->rule;
    unsigned bytes = rule->immediate & 1 ? 2 : 1, count = STRING_BYTES / bytes;
    union operand_bits values;
    step_read(step, operand, &values);
    if (rule->variant == STRING_HAS_LENGTH) {
        unsigned holder = rule_find_general(rule, operand ? RDX : RAX);
        if (step_undefined(step, holder))
            return true;
        int64_t length = with_sign(step_value(step, holder), rule->operands[holder].bytes);
        count = min_u64(count, length < 0 ? -(uint64_t)length : (uint64_t)length);
    }
    for (unsigned i = 0; i < count; i++) {
        struct partial element = step_lane(step, operand, &values, i, bytes);
        if (element.undefined)
            return true;
        if (!element.value && rule->variant == STRING_ENDS_WITH_ZERO)
            break;
    }
    return false;
}

static void compare_strings(const struct rule_step *step)
{
    step_fill_results(step, is_string_undefined(step, 0) || is_string_undefined(step, 1));
    step->results->conditions &= ~(CONDITION_PARITY | CONDITION_ADJUST);
    unsigned index = rule_find_general(step->rule, RCX);
    if (index < step->rule->operand_count)
        step->results->operands[index].words[0] &= 2 * STRING_BYTES - 1;
}

enum {
    BY_LANES = ROW_KEEPS_PLACES | ROW_HANDLES_OPMASK,
    BY_ORDER = BY_LANES | ROW_SAME_CANCELS,
};

const struct rule_row comparison_rules[] = {
    {"pcmpeq?", compare_lanes, 2, RELATION_EQUAL, .options = BY_ORDER},
    {"pcmpgt?", compare_lanes, 2, RELATION_NOT_GREATER | RELATION_NEGATED, .options = BY_ORDER},
    {"vpcmp?", compare_lanes, 2, 0, BY_ORDER, .prepare = prepare_relation},
    {"vpcmpu?", compare_lanes, 2, RELATION_UNSIGNED, BY_ORDER, .prepare = prepare_relation},
    {"vptestm?", compare_lanes, 2, RELATION_DISJOINT | RELATION_NEGATED, .options = BY_LANES},
    {"vptestnm?", compare_lanes, 2, RELATION_DISJOINT, .options = BY_LANES},

    {"ptest", test_whole, 2, .variant = TEST_ALL_BITS},
    {"vtestp?", test_whole, 2, .variant = TEST_SIGNS},
    {"ktest?", test_whole, 2, TEST_ALL_BITS, .prepare = rule_prepare_masks},
    {"kortest?", test_whole, 2, TEST_UNION, .prepare = rule_prepare_masks},
    {"comis? ucomis?", compare_scalars, .sources = 2},

    {"pcmpistr?", compare_strings, .variant = STRING_ENDS_WITH_ZERO},
    {"pcmpestr?", compare_strings, .variant = STRING_HAS_LENGTH},
    {0},
};
