/* Logic, arithmetic, shifts and conversions in the lanes of vectors. */
#include <string.h>

#include "probes/rules/step.h"

/* An `or` is an `and` of the opposites, as far as undefined bits go. */
enum {
    FLIPS_FIRST = 1,
    FLIPS_LAST = 2,
};

static void unite(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    for (unsigned i = 0; i < rule->vector_bytes / 8U; i++)
        step->results->operands[0].words[i] =
            step_source(step, rule->first)->words[i] | step_source(step, rule->last)->words[i];
}

/* An operand's value matters only where it is defined and the other is not. */
static void settle_by(const struct rule_step *step, unsigned operand, bool flips)
{
    const uint64_t *own = step_source(step, operand)->words;
    uint64_t *result = step->results->operands[0].words, may_settle = 0;
    unsigned count = step->rule->vector_bytes / 8;
    for (unsigned i = 0; i < count; i++)
        may_settle |= result[i] & ~own[i];
    if (!may_settle)
        return;
    union operand_bits values;
    step_read(step, operand, &values);
    for (unsigned i = 0; i < count; i++)
        result[i] &= (values.words[i] ^ ones_if(flips)) | own[i];
}

static void intersect(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    unite(step);
    settle_by(step, rule->first, rule->variant & FLIPS_FIRST);
    settle_by(step, rule->last, rule->variant & FLIPS_LAST);
}

/* `variant` is the truth table. A bit is undefined if both a 0 and a 1 of it can be reached. */
static void look_up_bits(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step), values[3];
    if (!step_has_undefined(step, 0, 2))
        return;
    for (unsigned operand = 0; operand < 3; operand++)
        step_read(step, operand, &values[operand]);
    for (unsigned i = 0; i < rule->vector_bytes / 8U; i++) {
        uint64_t reached[2] = {0, 0};
        for (unsigned entry = 0; entry < 8; entry++) {
            uint64_t may = UINT64_MAX;
            for (unsigned operand = 0; operand < 3; operand++)
                may &= (values[operand].words[i] ^ ones_if(!(entry & 4 >> operand))) |
                       step_source(step, operand)->words[i];
            reached[rule->variant >> entry & 1] |= may;
        }
        result->words[i] = reached[0] & reached[1];
    }
}

/* Where a register comes twice, the table is made to look only at its first place. Compilers also
 * name any register in a place that the table ignores. */
static void prepare_table(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    unsigned table = 0;
    for (unsigned entry = 0; entry < 8; entry++) {
        unsigned a = entry >> 2, b = rule_same_register(rule, 0, 1) ? a : entry >> 1 & 1;
        unsigned c = rule_same_register(rule, 0, 2)   ? a
                     : rule_same_register(rule, 1, 2) ? b
                                                      : entry & 1;
        table |= (rule->immediate >> (a << 2 | b << 1 | c) & 1) << entry;
    }
    rule->variant = table;
    static const uint8_t where_clear[] = {0x0f, 0x33, 0x55};
    for (unsigned operand = rule->opmask && !rule->is_zeroing ? 1 : 0; operand < 3; operand++) {
        bool matters = (table ^ table >> (4 >> operand)) & where_clear[operand];
        if (!matters && rule->operands[operand].file == OPERAND_VECTOR)
            rule->operands[operand].reads = false;
    }
}

/* These give the undefined bits of one lane. */
typedef uint64_t lane_function(struct partial a, struct partial b, const struct rule *rule);

static inline void each_undefined_lane(const struct rule_step *step, lane_function *function)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step), left, right;
    if (!step_has_undefined(step, rule->first, rule->last))
        return;
    step_read(step, rule->first, &left);
    step_read(step, rule->last, &right);
    for (unsigned lane = 0, bytes = rule->lane_bytes; lane < rule->lane_count; lane++) {
        struct partial a = step_lane(step, rule->first, &left, lane, bytes);
        struct partial b = step_lane(step, rule->last, &right, lane, bytes);
        if (a.undefined | b.undefined)
            lane_set(result, lane, bytes, function(a, b, rule));
    }
}

static uint64_t sum_of(struct partial a, struct partial b, const struct rule *rule)
{
    if (rule_same_register(rule, rule->first, rule->last))
        return a.undefined << 1;
    return a.undefined | b.undefined |
           ((partial_least(a) + partial_least(b)) ^ (partial_most(a) + partial_most(b)));
}

static uint64_t difference_of(struct partial a, struct partial b, const struct rule *rule)
{
    (void)rule;
    return a.undefined | b.undefined |
           ((partial_least(a) - partial_most(b)) ^ (partial_most(a) - partial_least(b)));
}

enum {
    FACTORS_WHOLE,
    FACTORS_LOW_HALF,
    FACTORS_SIGNED_HALF,
};

static struct partial factor_of(struct partial lane, unsigned variant)
{
    if (variant == FACTORS_SIGNED_HALF)
        return (struct partial){with_sign(lane.value, 4), with_sign(lane.undefined, 4)};
    if (variant == FACTORS_LOW_HALF)
        return (struct partial){(uint32_t)lane.value, (uint32_t)lane.undefined};
    return lane;
}

static uint64_t product_of(struct partial a, struct partial b, const struct rule *rule)
{
    return partial_product(factor_of(a, rule->variant), factor_of(b, rule->variant));
}

enum {
    EXTREME_IS_SIGNED = 1,
    EXTREME_IS_MOST = 2,
};

/* Flipping bits turns each of the four into the unsigned minimum. */
static uint64_t extreme_of(struct partial a, struct partial b, const struct rule *rule)
{
    uint64_t flipped = (rule->variant & EXTREME_IS_SIGNED ? sign_bit(rule->lane_bytes) : 0) ^
                       (rule->variant & EXTREME_IS_MOST ? ones_in_bytes(rule->lane_bytes) : 0);
    a = partial_flip(a, flipped);
    b = partial_flip(b, flipped);
    if (partial_most(a) <= partial_least(b))
        return a.undefined;
    if (partial_most(b) <= partial_least(a))
        return b.undefined;
    return partial_either(a, b) & ones_from_highest(min_u64(partial_least(a), partial_least(b)) ^
                                                    min_u64(partial_most(a), partial_most(b)));
}

static void add_lanes(const struct rule_step *step)
{
    each_undefined_lane(step, sum_of);
}

static void subtract_lanes(const struct rule_step *step)
{
    each_undefined_lane(step, difference_of);
}

static void multiply_lanes(const struct rule_step *step)
{
    each_undefined_lane(step, product_of);
}

static void choose_extremes(const struct rule_step *step)
{
    each_undefined_lane(step, extreme_of);
}

/* Each bit of a byte is the parity of the source's bits that one byte of a matrix selects.
 * Compilers shift bytes this way. */
static void transform_bytes(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step), matrices;
    if (!step_has_undefined(step, rule->first, rule->last))
        return;
    step_read(step, rule->last, &matrices);
    for (unsigned lane = 0; lane < rule->lane_count; lane++) {
        struct partial matrix = step_lane(step, rule->last, &matrices, lane / 8, 8);
        uint64_t in_each = lane_get(step_source(step, rule->first), lane, 1) * 0x0101010101010101;
        uint64_t rows = __builtin_bswap64((matrix.value & in_each) | matrix.undefined);
        lane_set(result, lane, 1,
                 lanes_signs(&(union operand_bits){.words = {lanes_spread(rows, 1)}}, 8, 1));
    }
}

enum {
    SHIFT_KIND = 7,
    COUNT_BY_LANE = 8,
};

static void shift_lanes(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step), counts;
    if (!step_has_undefined(step, rule->first, rule->last))
        return;
    enum shift_kind kind = rule->variant & SHIFT_KIND;
    unsigned bytes = rule->lane_bytes;
    uint64_t used = kind >= SHIFT_AROUND_LEFT ? 8 * bytes - 1 : UINT64_MAX;
    struct partial count = {0, 0};
    if (rule->variant & COUNT_BY_LANE)
        step_read(step, rule->last, &counts);
    else
        count = step_number(step, rule->last, min_u64(rule->operands[rule->last].bytes, 8));
    for (unsigned lane = 0; lane < rule->lane_count; lane++) {
        if (rule->variant & COUNT_BY_LANE)
            count = step_lane(step, rule->last, &counts, lane, bytes);
        uint64_t moved = shift_bits(kind, lane_get(step_source(step, rule->first), lane, bytes),
                                    lane_get(step_source(step, rule->last - 1), lane, bytes),
                                    count.value, bytes);
        lane_set(result, lane, bytes, moved | ones_if(count.undefined & used));
    }
}

/* Where the lanes above a scalar result come from, if they are part of the result. */
enum {
    UPPER_IS_ZERO,
    UPPER_FROM_RESULT,
    UPPER_FROM_SECOND,
};

/* A lane is wholly undefined if the same lane of any source has an undefined bit. */
static void taint_lanes(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step);
    if (rule->variant != UPPER_IS_ZERO) {
        const union operand_bits *upper = step_source(step, rule->variant - UPPER_FROM_RESULT);
        result->words[0] = upper->words[0] & ~ones_in_bytes(rule->lane_bytes);
        result->words[1] = upper->words[1];
    }
    for (unsigned lane = 0; lane < rule->lane_count; lane++) {
        uint64_t any = 0;
        for (unsigned operand = rule->first; operand <= rule->last; operand++)
            any |= lane_get(step_source(step, operand), lane, rule->source_lane_bytes);
        if (any && rule->operands[0].file == OPERAND_MASK)
            result->words[0] |= UINT64_C(1) << lane;
        else if (any)
            lane_set(result, lane, rule->lane_bytes, UINT64_MAX);
    }
}

/* Without VEX, the other lanes are no part of the result, and so stay as they are. */
static void make_scalar(struct rule *rule)
{
    struct operand_use *result = rule->operands;
    rule->lane_count = 1;
    if (result->file != OPERAND_VECTOR)
        return;
    if (!result->clears_rest)
        result->bytes = rule->lane_bytes;
    else if (rule->variant == UPPER_IS_ZERO)
        rule->variant = UPPER_FROM_SECOND;
}

static void prepare_floating(struct rule_draft *draft)
{
    if (draft->name[strlen(draft->name) - 2] == 's')
        make_scalar(draft->rule);
    else
        draft->rule->variant = UPPER_IS_ZERO;
}

static void count_widest_lanes(struct rule *rule)
{
    rule->lane_count = rule->vector_bytes / max_u64(rule->lane_bytes, rule->source_lane_bytes);
}

/* The size of a type as two letters of a conversion's name give it, such as "ps" or "dq". */
static unsigned type_bytes(const char *letters, const struct operand_use *holder)
{
    switch (letters[1]) {
    case 's':
        return 4;
    case 'd':
        return 8;
    case 'q':
        return letters[0] == 'd' ? 4 : 8;
    case 'i':
        return letters[0] == 'p' ? 4 : holder->bytes;
    default:
        return 2;
    }
}

static void prepare_conversion(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    const char *from = draft->name;
    while (from[2] != '2')
        from++;
    const char *to = from[3] == 'u' ? from + 4 : from + 3;
    rule->source_lane_bytes = type_bytes(from, &rule->operands[rule->last]);
    rule->lane_bytes = type_bytes(to, rule->operands);
    if (*to == 's')
        make_scalar(rule);
    else if (from[1] == 'i' || to[1] == 'i') /* MMX */
        rule->lane_count = 2;
    else
        count_widest_lanes(rule);
}

/* The name ends with a letter for each size. */
static void prepare_resizing(struct rule_draft *draft)
{
    const char *end = draft->name + strlen(draft->name);
    draft->rule->source_lane_bytes = rule_letter_bytes(end[-2]);
    draft->rule->lane_bytes = rule_letter_bytes(end[-1]);
    count_widest_lanes(draft->rule);
}

enum {
    RESIZE_PLAIN,
    RESIZE_WITH_SIGN,
};

static void resize_lanes(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step);
    for (unsigned lane = 0; lane < rule->lane_count; lane++) {
        uint64_t undefined = lane_get(step_source(step, 1), lane, rule->source_lane_bytes);
        if (rule->variant == RESIZE_WITH_SIGN)
            undefined = with_sign(undefined, rule->source_lane_bytes);
        lane_set(result, lane, rule->lane_bytes, undefined);
    }
}

enum {
    PAIRS_IN_BLOCKS, /* The first half of each 16 bytes comes from the first source. */
    PAIRS_LAST_FIRST,
};

/* A pack and a horizontal sum both make a lane from as many bytes as two lanes have. */
static void taint_by_pairs(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step);
    bool in_blocks = rule->variant == PAIRS_IN_BLOCKS;
    unsigned bytes = rule->lane_bytes;
    unsigned span = in_blocks ? min_u64(rule->vector_bytes, 16) / bytes : rule->lane_count;
    for (unsigned lane = 0; lane < rule->lane_count; lane++) {
        unsigned place = lane & (span - 1), pair = lane - place + (2 * place & (span - 1));
        const union operand_bits *from =
            step_source(step, (2 * place < span) == in_blocks ? rule->first : rule->last);
        if (lane_get(from, pair, bytes) | lane_get(from, pair + 1, bytes))
            lane_set(result, lane, bytes, UINT64_MAX);
    }
}

enum {
    GROUP_GIVES_ALL,
    GROUP_GIVES_SUM, /* of 8 bytes, in its low 11 bits */
};

/* The same as by lanes, for groups of `source_lane_bytes`, which are whole words. */
static void taint_groups(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    unsigned size = min_u64(rule->source_lane_bytes, rule->vector_bytes) / 8;
    uint64_t given = rule->variant == GROUP_GIVES_SUM ? ones_in_bits(11) : UINT64_MAX;
    for (unsigned start = 0; start < rule->vector_bytes / 8U; start += size) {
        uint64_t any = 0;
        for (unsigned i = start; i < start + size; i++)
            any |=
                step_source(step, rule->first)->words[i] | step_source(step, rule->last)->words[i];
        for (unsigned i = start; i < start + size; i++)
            step->results->operands[0].words[i] = any ? given : 0;
    }
}

static void multiply_without_carries(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    uint64_t *result = step->results->operands[0].words;
    for (unsigned i = 0; i < rule->vector_bytes / 8U; i += 2)
        result[i] = result[i + 1] =
            ones_if(step_source(step, rule->first)->words[i + (rule->immediate & 1)] |
                    step_source(step, rule->last)->words[i + (rule->immediate >> 4 & 1)]);
}

/* The immediate chooses the lanes of each 16 bytes that are summed, and those that get the sum. */
static void take_dot_products(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step);
    unsigned bytes = rule->lane_bytes, span = 16 / bytes;
    for (unsigned start = 0; start < rule->lane_count; start += span) {
        uint64_t any = 0;
        for (unsigned i = 0; i < span; i++) {
            if (rule->immediate >> (4 + i) & 1)
                any |= lane_get(step_source(step, rule->first), start + i, bytes) |
                       lane_get(step_source(step, rule->last), start + i, bytes);
        }
        for (unsigned i = 0; i < span; i++)
            lane_set(result, start + i, bytes, ones_if(any && (rule->immediate >> i & 1)));
    }
}

/* rule_commit does the work, as there are too many registers to be operands. */
static void prepare_zeroing(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    rule->zeroes_vectors = true;
    rule->writes = (uint64_t)UINT16_MAX << SET_VECTORS;
    rule->reads = rule->variant ? rule->writes : 0;
}

enum {
    ALIGNED = ROW_KEEPS_PLACES,
    ALIGNED_CANCELLING = ALIGNED | ROW_SAME_CANCELS,
};

#define SHIFT_ROW(names, sources, variant)                                   \
    {                                                                        \
        names, shift_lanes, sources, variant, .options = ROW_TAKES_IMMEDIATE \
    }

const struct rule_row lane_rules[] = {
    {"pandn* andnp?", intersect, 2, FLIPS_FIRST, .options = ALIGNED_CANCELLING},
    {"pand* andp?", intersect, 2, .options = ALIGNED},
    {"por* orp?", intersect, 2, FLIPS_FIRST | FLIPS_LAST, .options = ALIGNED},
    {"pxor* xorp?", unite, 2, .options = ALIGNED_CANCELLING},
    {"vpternlog?", look_up_bits, 3, .options = ALIGNED, .prepare = prepare_table},

    {"padd?", add_lanes, 2, .options = ALIGNED},
    {"psub?", subtract_lanes, 2, .options = ALIGNED_CANCELLING},
    {"pmull?", multiply_lanes, 2, FACTORS_WHOLE, .options = ALIGNED},
    {"pmuludq", multiply_lanes, 2, FACTORS_LOW_HALF, .options = ALIGNED},
    {"pmuldq", multiply_lanes, 2, FACTORS_SIGNED_HALF, .options = ALIGNED},
    {"pminu?", choose_extremes, 2, .options = ALIGNED},
    {"pmins?", choose_extremes, 2, EXTREME_IS_SIGNED, .options = ALIGNED},
    {"pmaxu?", choose_extremes, 2, EXTREME_IS_MOST, .options = ALIGNED},
    {"pmaxs?", choose_extremes, 2, EXTREME_IS_MOST | EXTREME_IS_SIGNED, .options = ALIGNED},
    {"gf2p8affineqb", transform_bytes, 2, .options = ALIGNED},

    SHIFT_ROW("psll?", 2, SHIFT_LEFT),
    SHIFT_ROW("psrl?", 2, SHIFT_RIGHT),
    SHIFT_ROW("psra?", 2, SHIFT_SIGNED),
    SHIFT_ROW("vprol?", 2, SHIFT_AROUND_LEFT),
    SHIFT_ROW("vpror?", 2, SHIFT_AROUND_RIGHT),
    SHIFT_ROW("vpshld?", 3, SHIFT_DOUBLE_LEFT),
    SHIFT_ROW("vpshrd?", 3, SHIFT_DOUBLE_RIGHT),
    SHIFT_ROW("vpsllv?", 2, SHIFT_LEFT | COUNT_BY_LANE),
    SHIFT_ROW("vpsrlv?", 2, SHIFT_RIGHT | COUNT_BY_LANE),
    SHIFT_ROW("vpsrav?", 2, SHIFT_SIGNED | COUNT_BY_LANE),
    SHIFT_ROW("vprolv?", 2, SHIFT_AROUND_LEFT | COUNT_BY_LANE),
    SHIFT_ROW("vprorv?", 2, SHIFT_AROUND_RIGHT | COUNT_BY_LANE),
    SHIFT_ROW("vpshldv?", 3, SHIFT_DOUBLE_LEFT | COUNT_BY_LANE),
    SHIFT_ROW("vpshrdv?", 3, SHIFT_DOUBLE_RIGHT | COUNT_BY_LANE),

    {"pabs? vpopcnt? vplzcnt?", taint_lanes, 1, .options = ALIGNED},
    {"padds? paddus? pavg? pmulh* psign? pmaddwd pmaddubsw gf2p8mulb", taint_lanes, 2,
     .options = ALIGNED},
    {"psubs? psubus?", taint_lanes, 2, .options = ALIGNED_CANCELLING},
    {"vpdp* vdpbf16ps", taint_lanes, 3, .options = ALIGNED, .lane_bytes = 4},
    {"vpmadd52?uq", taint_lanes, 3, .options = ALIGNED},

    {"sqrt?? rsqrt* rcp* round?? vrndscale?? vgetexp?? vgetmant?? vreduce?? vfpclass??",
     taint_lanes, 1, .options = ALIGNED, .prepare = prepare_floating},
    {"addp? adds? addsubp? subp? subs? mulp? muls? divp? divs? minp? mins? maxp? maxs? cmpp? cmps? "
     "vrange?? vscalef??",
     taint_lanes, 2, .options = ALIGNED, .prepare = prepare_floating},
    {"vfixupimm??", taint_lanes, 3, .options = ALIGNED, .prepare = prepare_floating},
    /* A complex number of two halves is one lane. */
    {"vfmaddc?h vfcmaddc?h", taint_lanes, 3, 0, ALIGNED, 4, .prepare = prepare_floating},
    {"vfmadd* vfmsub* vfnm*", taint_lanes, 3, UPPER_FROM_RESULT, ALIGNED,
     .prepare = prepare_floating},

    {"vcvtne2ps2bf16", taint_by_pairs, 2, PAIRS_LAST_FIRST, .lane_bytes = 2},
    {"cvt*", taint_lanes, 1, .prepare = prepare_conversion},
    {"pmovzx?? vpmovwb vpmovd? vpmovq?", resize_lanes, 2, RESIZE_PLAIN,
     .prepare = prepare_resizing},
    {"pmovsx??", resize_lanes, 2, RESIZE_WITH_SIGN, .prepare = prepare_resizing},
    {"vpmovs?? vpmovus??", taint_lanes, 1, .prepare = prepare_resizing},
    {"pack?s?? haddp? hsubp? phadd? phsub? phaddsw phsubsw", taint_by_pairs, .sources = 2},

    {"psadbw", taint_groups, 2, GROUP_GIVES_SUM, .source_lane_bytes = 8},
    {"vpmultishiftqb gf2p8affineinvqb", taint_groups, 2, .source_lane_bytes = 8},
    {"aesenc aesenclast aesdec aesdeclast mpsadbw vdbpsadbw", taint_groups, 2,
     .source_lane_bytes = 16},
    {"aesimc aeskeygenassist phminposuw", taint_groups, 1, .source_lane_bytes = 16},
    {"vpconflict?", taint_groups, 1, .source_lane_bytes = 64},
    {"pclmulqdq", multiply_without_carries, .sources = 2},
    {"dpp?", take_dot_products, .sources = 2},

    {"vzeroupper", step_define_all, .variant = 2, .prepare = prepare_zeroing},
    {"vzeroall", step_define_all, .variant = 0, .prepare = prepare_zeroing},
    {0},
};
