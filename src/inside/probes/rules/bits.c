/* Shifts, bit fields and bit scans in general and mask registers. The flags that the manuals leave
 * undefined still depend on the sources somehow, so any undefined bit of one taints them. */
#include "probes/rules/conditions.h"
#include "probes/rules/step.h"

static unsigned count_mask(unsigned bytes)
{
    return bytes == 8 ? 63 : 31;
}

/* Sets the result and the conditions. @known are those that @single speaks for. */
static void finish(const struct rule_step *step, uint64_t undefined, unsigned single,
                   unsigned known)
{
    step_put(step, 0, undefined);
    if (step_has_undefined(step, step->rule->first, step->rule->last))
        single |= CONDITIONS_ALL & ~CONDITIONS_COMPOUND & ~known;
    step->results->conditions = conditions_with_compounds(single);
}

/* The last bit to leave @undefined, which has become @moved. */
static bool is_carry_undefined(enum shift_kind kind, uint64_t undefined, uint64_t moved,
                               unsigned count, unsigned bits)
{
    if (kind == SHIFT_AROUND_LEFT || kind == SHIFT_AROUND_RIGHT)
        return moved >> (kind == SHIFT_AROUND_LEFT ? 0 : bits - 1) & 1;
    if (count >= bits)
        return undefined;
    bool is_left = kind == SHIFT_LEFT || kind == SHIFT_DOUBLE_LEFT;
    return undefined >> (is_left ? bits - count : count - 1) & 1;
}

static void shift(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    enum shift_kind kind = rule->variant;
    unsigned bytes = rule->operands[0].bytes, bits = 8 * bytes;
    unsigned count = step_value(step, rule->last) & count_mask(bytes);
    uint64_t undefined = step_undefined(step, rule->first);
    struct partial fill = {0, 0};
    if (unlikely(step_undefined(step, rule->last) & count_mask(bytes))) {
        step_fill_results(step, true);
        return;
    }
    if (unlikely(!count)) {
        step_put(step, 0, undefined);
        step->results->conditions = step->sources->conditions;
        return;
    }
    if (unlikely(kind >= SHIFT_DOUBLE_LEFT)) {
        fill = step_number(step, 1, bytes);
        if (count >= bits) { /* The manuals give no result for more than 16 places of 16. */
            step_fill_results(step, undefined | fill.undefined);
            return;
        }
    }
    uint64_t moved = shift_bits(kind, undefined, fill.undefined, count, bytes);
    step->results->operands[0].words[0] = moved;
    if (!rule->conditions_made || !(undefined | fill.undefined))
        return;

    uint64_t value = step_number(step, rule->first, bytes).value;
    struct partial result = {shift_bits(kind, value, fill.value, count, bytes), moved};
    bool may_change_sign = kind != SHIFT_SIGNED && ((undefined | moved) & sign_bit(bytes));
    step->results->conditions = conditions_with_compounds(
        conditions_of_result(result, bytes) | CONDITION_ADJUST |
        conditions_if(is_carry_undefined(kind, undefined, moved, count, bits), CONDITION_BELOW) |
        conditions_if(count > 1 || may_change_sign, CONDITION_OVERFLOW));
}

static void prepare_shift(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    if (rule->variant >= SHIFT_DOUBLE_LEFT) { /* Zydis says that these may leave their result. */
        rule->operands[0].bytes = rule->operands[1].bytes;
        rule->operands[0].clears_rest =
            rule->operands[0].file == OPERAND_GENERAL && rule->operands[0].bytes == 4;
    }
    if (rule->operands[rule->last].file != OPERAND_IMMEDIATE)
        draft->may_keep_flags = true;
    else if (!(rule->immediate & count_mask(rule->operands[0].bytes)))
        draft->flags_written = 0;
}

static void rotate_through_carry(const struct rule_step *step)
{
    unsigned bytes = step->rule->operands[0].bytes, bits = 8 * bytes;
    unsigned count = (step_value(step, 1) & count_mask(bytes)) % (bits + 1);
    unsigned old = step->sources->conditions;
    if (step_undefined(step, 1) & count_mask(bytes)) {
        step_fill_results(step, true);
        return;
    }
    __uint128_t ring =
        (__uint128_t)((old & CONDITION_BELOW) != 0) << bits | step_undefined(step, 0);
    unsigned left = step->rule->variant == SHIFT_AROUND_LEFT ? count : bits + 1 - count;
    __uint128_t turned = ring << left | ring >> (bits + 1 - left);
    step_put(step, 0, turned);
    step->results->conditions =
        conditions_if(turned >> bits & 1, CONDITION_BELOW) |
        conditions_if(ring || (!count && (old & CONDITION_OVERFLOW)), CONDITION_OVERFLOW);
}

static void shift_mask(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    step_put(step, 0,
             shift_bits(rule->variant, step_undefined(step, 1), 0, rule->immediate & 0xff,
                        rule->lane_bytes));
}

enum {
    BIT_STAYS,
    BIT_IS_REPLACED,
};

/* In memory, the rest of a bit's number chooses the word. */
static void test_bit(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    unsigned bytes = rule->operands[0].bytes;
    uint64_t in_word = 8 * bytes - 1, bit = UINT64_C(1) << (step_value(step, 1) & in_word);
    uint64_t undefined = step_undefined(step, 0);
    if (step_undefined(step, 1) & (in_word | ones_if(rule->operands[0].file == OPERAND_MEMORY))) {
        step_fill_results(step, true);
        return;
    }
    finish(step, rule->variant == BIT_IS_REPLACED ? undefined & ~bit : undefined,
           conditions_if(undefined & bit, CONDITION_BELOW), CONDITION_BELOW);
}

/* The overflow is cleared, and so is the carry unless it is among @more. */
static void finish_field(const struct rule_step *step, struct partial result, unsigned more)
{
    unsigned single = conditions_of_result(result, step->rule->operands[0].bytes);
    finish(step, result.undefined, single | more,
           CONDITION_EQUAL | CONDITION_SIGN | CONDITION_BELOW | CONDITION_OVERFLOW);
}

static void extract_field(const struct rule_step *step)
{
    unsigned bytes = step->rule->operands[0].bytes;
    struct partial control = step_number(step, 2, 2), source = step_number(step, 1, bytes);
    if (control.undefined) {
        step_fill_results(step, true);
        return;
    }
    uint64_t start = control.value & 0xff, field = ones_in_bits(control.value >> 8);
    struct partial result = {shift_bits(SHIFT_RIGHT, source.value, 0, start, bytes) & field,
                             shift_bits(SHIFT_RIGHT, source.undefined, 0, start, bytes) & field};
    finish_field(step, result, conditions_if(source.undefined, CONDITION_SIGN));
}

static void zero_high_bits(const struct rule_step *step)
{
    struct partial count = step_number(step, 2, 1);
    uint64_t surely_kept = ones_in_bits(partial_least(count));
    struct partial kept = {ones_in_bits(count.value),
                           ones_in_bits(partial_most(count)) & ~surely_kept};
    finish_field(step, partial_and(step_number(step, 1, step->rule->operands[0].bytes), kept),
                 conditions_if(count.undefined, CONDITION_BELOW));
}

/* Both hold as far as the mask's first undefined bit. */
static void deposit_bits(const struct rule_step *step)
{
    struct partial mask = step_number(step, 2, step->rule->operands[0].bytes);
    uint64_t undefined = partial_most(mask) & (mask.undefined | -mask.undefined);
    uint64_t source = step_undefined(step, 1);
    for (uint64_t left = mask.value; left && source; left &= left - 1, source >>= 1)
        undefined |= left & -left & ones_if(source & 1);
    step_put(step, 0, undefined);
}

static void gather_bits(const struct rule_step *step)
{
    struct partial mask = step_number(step, 2, step->rule->operands[0].bytes);
    uint64_t sure = mask.value & ~(mask.undefined | -mask.undefined), undefined = 0;
    unsigned count = 0;
    for (; sure; sure &= sure - 1, count++)
        undefined |= (step_undefined(step, 1) >> __builtin_ctzll(sure) & 1) << count;
    if (mask.undefined)
        undefined |= ones_in_bits(__builtin_popcountll(partial_most(mask))) & ~ones_in_bits(count);
    step_put(step, 0, undefined);
}

/* The places that the lowest set bit may have. */
static uint64_t lowest_candidates(struct partial number)
{
    uint64_t sure = partial_least(number);
    return partial_most(number) & (sure ^ (sure - 1));
}

static uint64_t highest_candidates(struct partial number)
{
    return partial_most(number) & ~(ones_from_highest(partial_least(number)) >> 1);
}

enum {
    LOWEST_IS_ISOLATED,
    LOWEST_IS_RESET,
    LOWEST_ENDS_MASK,
};

static void change_lowest(const struct rule_step *step)
{
    unsigned bytes = step->rule->operands[0].bytes;
    struct partial source = step_number(step, 1, bytes), result;
    uint64_t value = source.value, sure = partial_least(source);
    uint64_t candidates = lowest_candidates(source), first = candidates & -candidates;
    uint64_t if_doubtful = ones_if(candidates & source.undefined);
    if (step->rule->variant == LOWEST_IS_ISOLATED)
        result = (struct partial){value & -value, candidates & if_doubtful};
    else if (step->rule->variant == LOWEST_IS_RESET)
        result = (struct partial){value & (value - 1), (source.undefined | candidates) & ~first};
    else
        result = (struct partial){value ^ (value - 1),
                                  (sure ^ (sure - 1)) & ~(first ^ (first - 1)) & if_doubtful};
    result = partial_and(result, (struct partial){ones_in_bytes(bytes), 0});

    bool may_be_empty = partial_is_zero(source).undefined;
    unsigned single = conditions_of_result(result, bytes);
    if (step->rule->variant == LOWEST_IS_ISOLATED && !may_be_empty)
        single &= ~CONDITION_EQUAL;
    finish(step, result.undefined, single | conditions_if(may_be_empty, CONDITION_BELOW),
           CONDITION_EQUAL | CONDITION_SIGN | CONDITION_BELOW | CONDITION_OVERFLOW);
}

/* The bits in which the numbers of the places in @candidates differ, after @flip has changed
 * them. @also is one more number, or negative. */
static uint64_t differences_of_places(uint64_t candidates, unsigned flip, int also)
{
    uint64_t in_any = also < 0 ? 0 : also, in_all = also < 0 ? UINT64_MAX : (uint64_t)also;
    for (; candidates; candidates &= candidates - 1) {
        in_any |= __builtin_ctzll(candidates) ^ flip;
        in_all &= __builtin_ctzll(candidates) ^ flip;
    }
    return in_any & ~in_all;
}

enum {
    SCAN_FROM_LOWEST,
    SCAN_FROM_HIGHEST,
};

static void count_zeros(const struct rule_step *step)
{
    unsigned bytes = step->rule->operands[0].bytes, bits = 8 * bytes;
    struct partial source = step_number(step, 1, bytes);
    bool from_lowest = step->rule->variant == SCAN_FROM_LOWEST;
    uint64_t candidates = from_lowest ? lowest_candidates(source) : highest_candidates(source);
    uint64_t undefined = differences_of_places(candidates, from_lowest ? 0 : bits - 1,
                                               partial_least(source) ? -1 : (int)bits);
    bool may_be_at_end = source.undefined & (from_lowest ? 1 : sign_bit(bytes));
    finish(step, undefined,
           conditions_if(partial_is_zero(source).undefined, CONDITION_BELOW) |
               conditions_if(may_be_at_end, CONDITION_EQUAL),
           CONDITION_BELOW | CONDITION_EQUAL);
}

/* The decoder allows for processors that run these as bsf and bsr. A program that is meant for
 * those too never counts the zeros of zero. */
static void prepare_count_zeros(struct rule_draft *draft)
{
    struct operand_use *result = draft->rule->operands;
    result->reads = false;
    result->bytes = result[1].bytes;
    result->clears_rest = result->bytes == 4;
}

/* For a source of zero, all of the result's register stays as it was. */
static void scan_bits(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    struct partial source = step_number(step, 1, rule->operands[1].bytes);
    struct partial is_zero = partial_is_zero(source);
    uint64_t candidates =
        rule->variant == SCAN_FROM_LOWEST ? lowest_candidates(source) : highest_candidates(source);
    uint64_t undefined = differences_of_places(candidates, 0, -1);
    if (is_zero.undefined)
        undefined |= partial_either(step_number(step, 0, rule->operands[0].bytes),
                                    (struct partial){__builtin_ctzll(candidates), 0});
    else if (is_zero.value)
        undefined = step_undefined(step, 0);
    finish(step, undefined, conditions_if(is_zero.undefined, CONDITION_EQUAL), CONDITION_EQUAL);
}

static void count_ones(const struct rule_step *step)
{
    struct partial source = step_number(step, 1, step->rule->operands[0].bytes);
    uint64_t least = __builtin_popcountll(partial_least(source));
    step_put(step, 0, ones_from_highest(least ^ __builtin_popcountll(partial_most(source))));
    step->results->conditions = conditions_with_compounds(
        conditions_if(partial_is_zero(source).undefined, CONDITION_EQUAL));
}

const struct rule_row bit_rules[] = {
    {"shl shlx", shift, 2, SHIFT_LEFT, ROW_TAKES_IMMEDIATE, .prepare = prepare_shift},
    {"shr shrx", shift, 2, SHIFT_RIGHT, ROW_TAKES_IMMEDIATE, .prepare = prepare_shift},
    {"sar sarx", shift, 2, SHIFT_SIGNED, ROW_TAKES_IMMEDIATE, .prepare = prepare_shift},
    {"rol", shift, 2, SHIFT_AROUND_LEFT, ROW_TAKES_IMMEDIATE, .prepare = prepare_shift},
    {"ror rorx", shift, 2, SHIFT_AROUND_RIGHT, ROW_TAKES_IMMEDIATE, .prepare = prepare_shift},
    {"shld", shift, 3, SHIFT_DOUBLE_LEFT, ROW_TAKES_IMMEDIATE, .prepare = prepare_shift},
    {"shrd", shift, 3, SHIFT_DOUBLE_RIGHT, ROW_TAKES_IMMEDIATE, .prepare = prepare_shift},
    {"rcl", rotate_through_carry, 2, SHIFT_AROUND_LEFT, .options = ROW_TAKES_IMMEDIATE},
    {"rcr", rotate_through_carry, 2, SHIFT_AROUND_RIGHT, .options = ROW_TAKES_IMMEDIATE},
    {"kshiftl?", shift_mask, 1, SHIFT_LEFT, .prepare = rule_prepare_masks},
    {"kshiftr?", shift_mask, 1, SHIFT_RIGHT, .prepare = rule_prepare_masks},

    {"bt btc", test_bit, 2, BIT_STAYS, .options = ROW_TAKES_IMMEDIATE | ROW_KEEPS_PLACES},
    {"bts btr", test_bit, 2, BIT_IS_REPLACED, .options = ROW_TAKES_IMMEDIATE | ROW_KEEPS_PLACES},
    {"bextr", extract_field, 2, .options = ROW_TAKES_IMMEDIATE},
    {"bzhi", zero_high_bits, 2, .options = ROW_KEEPS_PLACES},
    {"pdep", deposit_bits, .sources = 2},
    {"pext", gather_bits, .sources = 2},
    {"blsi", change_lowest, 1, LOWEST_IS_ISOLATED, .options = ROW_KEEPS_PLACES},
    {"blsr", change_lowest, 1, LOWEST_IS_RESET, .options = ROW_KEEPS_PLACES},
    {"blsmsk", change_lowest, 1, LOWEST_ENDS_MASK, .options = ROW_KEEPS_PLACES},

    {"tzcnt", count_zeros, 1, SCAN_FROM_LOWEST, .prepare = prepare_count_zeros},
    {"lzcnt", count_zeros, 1, SCAN_FROM_HIGHEST, .prepare = prepare_count_zeros},
    {"bsf", scan_bits, 1, .variant = SCAN_FROM_LOWEST},
    {"bsr", scan_bits, 1, .variant = SCAN_FROM_HIGHEST},
    {"popcnt", count_ones, .sources = 1},
    {0},
};
