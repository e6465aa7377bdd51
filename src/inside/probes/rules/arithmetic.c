/* Logic, sums and products in general and mask registers, with the conditions that they make. */
#include "probes/rules/conditions.h"
#include "probes/rules/step.h"

enum {
    LOGIC_AND,
    LOGIC_AND_NOT,
    LOGIC_OR,
    LOGIC_XOR,
};

enum {
    SUM_SUBTRACTS = 1 << 0,
    SUM_CARRIES = 1 << 1,
    SUM_DOUBLES = 1 << 2,          /* a register is added to itself */
    SUM_THROUGH_OVERFLOW = 1 << 3, /* adox */
};

static const struct partial zero = {0, 0}, one = {1, 0};

static inline struct partial combine(unsigned logic, struct partial a, struct partial b,
                                     unsigned bytes)
{
    switch (logic) {
    case LOGIC_AND:
        return partial_and(a, b);
    case LOGIC_AND_NOT:
        return partial_and(partial_flip(a, ones_in_bytes(bytes)), b);
    case LOGIC_OR:
        return partial_or(a, b);
    default:
        return partial_xor(a, b);
    }
}

/* The carry and the overflow are cleared, so every condition is about the result alone. */
static void apply_logic(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    unsigned bytes = rule->operands[0].bytes;
    step->results->operands[0].words[0] = 0;
    if (!(step_undefined(step, rule->first) | step_undefined(step, rule->last)))
        return;
    struct partial result = combine(rule->variant, step_number(step, rule->first, bytes),
                                    step_number(step, rule->last, bytes), bytes);
    step->results->operands[0].words[0] = result.undefined;

    uint64_t sign = sign_bit(bytes);
    struct partial ordered = partial_flip(result, sign);
    unsigned single = conditions_of_result(result, bytes);
    step->results->conditions =
        single | conditions_if(single & CONDITION_EQUAL, CONDITION_NOT_ABOVE) |
        conditions_if(single & CONDITION_SIGN, CONDITION_LESS) |
        conditions_if(partial_least(ordered) <= sign && partial_most(ordered) > sign,
                      CONDITION_NOT_GREATER);
}

/* `and r,0` and `or r,-1` are ways to load a constant. */
static void prepare_logic(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    struct operand_use *target = rule->operands;
    uint64_t all = ones_in_bytes(target->bytes);
    if (target->file == OPERAND_GENERAL && rule->operands[1].file == OPERAND_IMMEDIATE &&
        (rule->immediate & all) == (rule->variant == LOGIC_OR ? all : 0)) {
        target->reads = false;
        rule_use_row(rule, ROW_DEFINED);
    }
}

/* The true sum, before it is cut to its width. */
struct sum_bounds {
    __int128 least, most;
};

static inline struct sum_bounds bound_sum(struct partial a, struct partial b, struct partial carry,
                                          bool subtracts)
{
    __int128 least = (__int128)partial_least(b) + partial_least(carry);
    __int128 most = (__int128)partial_most(b) + partial_most(carry);
    if (subtracts)
        return (struct sum_bounds){partial_least(a) - most, partial_most(a) - least};
    return (struct sum_bounds){partial_least(a) + least, partial_most(a) + most};
}

static inline bool spans(struct sum_bounds bounds, __int128 border)
{
    return bounds.least < border && bounds.most >= border;
}

/* The sum is zero only if one term is what the other and the carry ask for. */
static inline bool may_be_zero(struct partial a, struct partial b, struct partial carry,
                               bool subtracts, uint64_t all)
{
    if (carry.undefined)
        return true;
    if (subtracts && !carry.value)
        return !partial_least(partial_xor(a, b));
    uint64_t for_a = subtracts ? b.value + carry.value : -(b.value + carry.value);
    uint64_t for_b = subtracts ? a.value - carry.value : -(a.value + carry.value);
    if (!b.undefined)
        return !partial_least(partial_flip(a, for_a & all));
    return a.undefined || !partial_least(partial_flip(b, for_b & all));
}

/* Each carry grows with each bit below it, so it is certain if the least and the most sum agree on
 * it. Returns the undefined bits of the result, and sets the conditions. */
static inline uint64_t add_numbers(const struct rule_step *step, struct partial a, struct partial b,
                                   struct partial carry, bool subtracts, unsigned bytes)
{
    uint64_t all = ones_in_bytes(bytes), sign = sign_bit(bytes), given = a.undefined | b.undefined;
    struct sum_bounds plain = bound_sum(a, b, carry, subtracts);
    uint64_t changes = plain.least ^ plain.most;
    struct partial result = {plain.least & all, (given | changes) & all};

    /* Flipping its sign adds `sign` to a number. That cancels in a difference. */
    struct sum_bounds ordered =
        bound_sum(partial_flip(a, sign), partial_flip(b, sign), carry, subtracts);
    __int128 wrap = (__int128)all + 1, origin = subtracts ? 0 : wrap;
    bool is_carry_undefined = spans(plain, origin);
    bool is_not_above_undefined =
        subtracts ? spans(plain, 1) : is_carry_undefined || spans(plain, 1);

    unsigned conditions = conditions_of_result(result, bytes);
    if (!may_be_zero(a, b, carry, subtracts, all))
        conditions &= ~CONDITION_EQUAL;
    step->results->conditions =
        conditions | conditions_if(is_carry_undefined, CONDITION_BELOW) |
        conditions_if(is_not_above_undefined, CONDITION_NOT_ABOVE) |
        conditions_if(spans(ordered, origin), CONDITION_LESS) |
        conditions_if(spans(ordered, origin + 1), CONDITION_NOT_GREATER) |
        conditions_if(spans(ordered, origin - sign) || spans(ordered, origin + sign),
                      CONDITION_OVERFLOW) |
        conditions_if((changes ^ a.undefined ^ b.undefined) & 0x10, CONDITION_ADJUST);
    return result.undefined;
}

static void apply_sum(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    unsigned bytes = rule->operands[0].bytes, variant = rule->variant;
    struct partial carry = zero;
    if (variant & SUM_CARRIES) {
        uint64_t flag = variant & SUM_THROUGH_OVERFLOW ? RFLAGS_OVERFLOW : RFLAGS_CARRY;
        carry.value = (step->values->rflags & flag) != 0;
        carry.undefined = (step->sources->conditions & rule->conditions_read) != 0;
    }
    uint64_t *result = step->results->operands[0].words;
    *result = 0;
    if (!(step_undefined(step, rule->first) | step_undefined(step, rule->last) | carry.undefined))
        return;
    struct partial a = step_number(step, rule->first, bytes);
    struct partial b = step_number(step, rule->last, bytes);
    *result = add_numbers(step, a, b, carry, variant & SUM_SUBTRACTS, bytes);

    if (unlikely(variant & SUM_DOUBLES)) {
        uint64_t all = ones_in_bytes(bytes);
        *result = (a.undefined << 1 | carry.undefined) & all;
        struct partial doubled = {(a.value << 1 | carry.value) & all, *result};
        step->results->conditions &= conditions_of_result(doubled, bytes) |
                                     ~(CONDITION_EQUAL | CONDITION_SIGN | CONDITION_PARITY);
    }
    if (unlikely(variant & SUM_THROUGH_OVERFLOW))
        step->results->conditions =
            conditions_if(step->results->conditions & CONDITION_BELOW, CONDITION_OVERFLOW);
}

static void prepare_addition(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    rule_prepare_masks(draft);
    if (rule_same_register(rule, rule->first, rule->last))
        rule->variant |= SUM_DOUBLES;
}

static void step_by_one(const struct rule_step *step)
{
    unsigned bytes = step->rule->operands[0].bytes;
    struct partial number = step_number(step, 0, bytes);
    step_put(step, 0, add_numbers(step, number, one, zero, step->rule->variant, bytes));
}

static void negate(const struct rule_step *step)
{
    unsigned bytes = step->rule->operands[0].bytes;
    step_put(step, 0, add_numbers(step, zero, step_number(step, 0, bytes), zero, true, bytes));
}

static void exchange_and_add(const struct rule_step *step)
{
    apply_sum(step);
    step_put(step, 1, step_undefined(step, 0));
}

/* The carry into each place of the sum of @a and @b. */
static inline uint64_t carries(uint64_t a, uint64_t b)
{
    return (a + b) ^ a ^ b;
}

/* With three terms a carry may be 0 in the least sum and 2 in the most, which then look alike. */
static void load_address(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    unsigned bytes = rule->operands[rule->last].bytes, shift = rule->variant;
    struct partial index = step_number(step, rule->last, bytes);
    struct partial base = rule->operand_count == 3 ? step_number(step, 1, bytes) : zero;
    uint64_t low_index = partial_least(index) << shift, high_index = partial_most(index) << shift;
    uint64_t least = partial_least(base) + low_index, most = partial_most(base) + high_index;
    uint64_t offset = rule->displacement;
    uint64_t had_none = ~(carries(partial_least(base), low_index) | carries(least, offset));
    uint64_t has_two = carries(partial_most(base), high_index) & carries(most, offset);
    uint64_t undefined = base.undefined | index.undefined << shift |
                         ((least + offset) ^ (most + offset)) | (had_none & has_two);
    step_put(step, 0, undefined & ones_in_bytes(bytes));
}

static void prepare_address(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    rule->variant = rule->immediate;
    if (rule->operand_count == 1) {
        rule_use_row(rule, ROW_DEFINED);
    } else if (rule->operand_count == 3 && !rule->variant && rule_same_register(rule, 1, 2)) {
        rule->operand_count = 2;
        rule->last = rule->variant = 1;
    }
}

/* The operands that get the halves of a product, by the instruction's form. */
enum {
    PRODUCT_LOW,        /* the low half in 0 */
    PRODUCT_WHOLE,      /* all of it in 2 */
    PRODUCT_HIGH_LAST,  /* the low half in 1 and the high one in 2 */
    PRODUCT_HIGH_FIRST, /* the low half in 1 and the high one in 0 */
    PRODUCT_FORM = 3,
    PRODUCT_IS_SIGNED = 4,
};

static void multiply(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    unsigned bytes = rule->operands[0].bytes, bits = 8 * bytes;
    struct partial a = step_number(step, rule->first, bytes);
    struct partial b = step_number(step, rule->last, bytes);
    __uint128_t product = partial_product(a, b);
    bool may_be_negative = (rule->variant & PRODUCT_IS_SIGNED) &&
                           ((partial_most(a) | partial_most(b)) & sign_bit(bytes));
    uint64_t high = (uint64_t)(product >> bits) | ones_if(product && may_be_negative);
    step->results->conditions = conditions_if(a.undefined | b.undefined, CONDITIONS_ALL);
    switch (rule->variant & PRODUCT_FORM) {
    case PRODUCT_LOW:
        step_put(step, 0, product);
        break;
    case PRODUCT_WHOLE:
        step_put(step, 2, (uint64_t)product | high << 8);
        break;
    default:
        step_put(step, 1, product);
        step_put(step, (rule->variant & PRODUCT_FORM) == PRODUCT_HIGH_LAST ? 2 : 0, high);
    }
}

/* With one explicit operand, the others are al and ax, or rax and rdx in some width. */
static void prepare_product(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    if (rule->operands[0].writes)
        return;
    rule->first = 0;
    rule->last = 1;
    rule->variant |= rule->operands[0].bytes == 1 ? PRODUCT_WHOLE : PRODUCT_HIGH_LAST;
}

/* Operand 1 replaces operand 0 if that equals operand 2, which otherwise gets operand 0. A register
 * of 4 bytes is described with 8, since its upper half is cleared only if it is written. */
static void compare_and_exchange(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    unsigned bytes = rule->operands[1].bytes;
    struct partial target = step_number(step, 0, bytes), expected = step_number(step, 2, bytes);
    struct partial source = step_number(step, 1, bytes);
    if (rule_same_register(rule, 0, 2)) {
        step_put(step, 0, source.undefined);
        step_put(step, 2, source.undefined);
        return;
    }
    add_numbers(step, expected, target, zero, true, bytes);
    if (step->results->conditions & CONDITION_EQUAL) {
        step_put(step, 0, partial_either(source, step_number(step, 0, rule->operands[0].bytes)));
        step_put(step, 2, partial_either(target, step_number(step, 2, rule->operands[2].bytes)));
    } else {
        bool is_equal = target.value == expected.value;
        step_put(step, 0, is_equal ? source.undefined : step_undefined(step, 0));
        step_put(step, 2, is_equal ? step_undefined(step, 2) : target.undefined);
    }
}

/* The same with two halves: rdx and rax are expected, and rcx and rbx replace them. */
static void compare_and_exchange_pair(const struct rule_step *step)
{
    static const uint8_t expected[] = {RAX, RDX}, given[] = {RBX, RCX};
    const struct rule *rule = step->rule;
    unsigned bytes = rule->operands[0].bytes / 2;
    union operand_bits values, *result = step_clear_result(step);
    step_read(step, 0, &values);
    struct partial halves[2], differences = zero;
    for (unsigned i = 0; i < 2; i++) {
        halves[i] =
            (struct partial){lane_get(&values, i, bytes), lane_get(step_source(step, 0), i, bytes)};
        struct partial other = step_number(step, rule_find_general(rule, expected[i]), bytes);
        differences = partial_or(differences, partial_xor(halves[i], other));
    }
    struct partial is_equal = partial_is_zero(differences);
    step->results->conditions = conditions_if(is_equal.undefined, CONDITION_EQUAL);
    for (unsigned i = 0; i < 2; i++) {
        unsigned operand = rule_find_general(rule, expected[i]);
        struct partial kept = step_number(step, operand, rule->operands[operand].bytes);
        struct partial source = step_number(step, rule_find_general(rule, given[i]), bytes);
        if (is_equal.undefined) {
            lane_set(result, i, bytes, partial_either(halves[i], source));
            step_put(step, operand, partial_either(halves[i], kept));
        } else {
            lane_set(result, i, bytes, is_equal.value ? source.undefined : halves[i].undefined);
            step_put(step, operand, is_equal.value ? kept.undefined : halves[i].undefined);
        }
    }
}

enum {
    USUAL = ROW_KEEPS_PLACES | ROW_TAKES_IMMEDIATE,
    CANCELLING = USUAL | ROW_SAME_CANCELS,
};

const struct rule_row arithmetic_rules[] = {
    {"and test", apply_logic, 2, LOGIC_AND, USUAL, .prepare = prepare_logic},
    {"or", apply_logic, 2, LOGIC_OR, USUAL, .prepare = prepare_logic},
    {"xor kxor? kxnor?", apply_logic, 2, LOGIC_XOR, CANCELLING, .prepare = rule_prepare_masks},
    {"andn kandn?", apply_logic, 2, LOGIC_AND_NOT, CANCELLING, .prepare = rule_prepare_masks},
    {"kand?", apply_logic, 2, LOGIC_AND, USUAL, .prepare = rule_prepare_masks},
    {"kor?", apply_logic, 2, LOGIC_OR, USUAL, .prepare = rule_prepare_masks},

    {"add kadd?", apply_sum, 2, 0, USUAL, .prepare = prepare_addition},
    {"adc adcx", apply_sum, 2, SUM_CARRIES, USUAL, .prepare = prepare_addition},
    {"adox", apply_sum, 2, SUM_CARRIES | SUM_THROUGH_OVERFLOW, USUAL, .prepare = prepare_addition},
    {"sub cmp cmpsb cmpsw cmpsq scas?", apply_sum, 2, SUM_SUBTRACTS, .options = CANCELLING},
    {"sbb", apply_sum, 2, SUM_SUBTRACTS | SUM_CARRIES, .options = USUAL},
    {"inc", step_by_one, 1, .options = USUAL},
    {"dec", step_by_one, 1, SUM_SUBTRACTS, .options = USUAL},
    {"neg", negate, 1, .options = USUAL},
    {"xadd", exchange_and_add, 2, 0, USUAL, .prepare = prepare_addition},
    {"lea", load_address, 1, 0, USUAL, .prepare = prepare_address},

    {"mul", multiply, 2, .prepare = prepare_product},
    {"imul", multiply, 2, PRODUCT_IS_SIGNED, ROW_TAKES_IMMEDIATE, .prepare = prepare_product},
    {"mulx", multiply, 2, .variant = PRODUCT_HIGH_FIRST},

    {"cmpxchg", compare_and_exchange, .sources = 3},
    {"cmpxchg8b cmpxchg16b", compare_and_exchange_pair, .sources = 5},
    {0},
};
