/* Instructions that only move bytes about in vectors. Undefined bits move with them, and a lane
 * whose index is undefined is wholly so. A block is 16 bytes, within which most of these stay. */
#include "probes/rules/step.h"

enum {
    BLOCK_BYTES = 16,
};

static unsigned control_of(const struct rule *rule)
{
    return rule->immediate & 0xff;
}

static unsigned lanes_in_block(const struct rule *rule)
{
    return min_u64(rule->vector_bytes, BLOCK_BYTES) >> __builtin_ctz(rule->lane_bytes);
}

/* A piece is a lane, or several words. */
static inline void copy_piece(union operand_bits *to, unsigned to_index,
                              const union operand_bits *from, unsigned from_index, unsigned bytes)
{
    if (bytes < 8)
        lane_set(to, to_index, bytes, lane_get(from, from_index, bytes));
    for (unsigned i = 0; i < bytes / 8; i++)
        to->words[to_index * (bytes / 8) + i] = from->words[from_index * (bytes / 8) + i];
}

/* Of a register, only the first lane is the source. */
static void prepare_scalar_move(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    struct operand_use *from = &rule->operands[rule->last];
    rule->lane_count = 1;
    from->bytes = min_u64(from->bytes, rule->lane_bytes);
    rule_prepare_copy(draft);
}

enum {
    UNPACK_LOW,
    UNPACK_HIGH,
    UNPACK_HIGH_REVERSED, /* movhlps */
};

/* Puts the lanes of half a word at the even places of a whole one. */
static inline uint64_t space_out(uint64_t half, unsigned bytes)
{
    if (bytes <= 2)
        half = (half | half << 16) & 0x0000ffff0000ffff;
    if (bytes == 1)
        half = (half | half << 8) & 0x00ff00ff00ff00ff;
    return half;
}

static inline uint64_t interleave(uint32_t even, uint32_t odd, unsigned bytes)
{
    return space_out(even, bytes) | space_out(odd, bytes) << 8 * bytes;
}

static void unpack(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    bool is_reversed = rule->variant == UNPACK_HIGH_REVERSED;
    const uint64_t *even = step_source(step, is_reversed ? rule->last : rule->first)->words;
    const uint64_t *odd = step_source(step, is_reversed ? rule->first : rule->last)->words;
    uint64_t *result = step->results->operands[0].words;
    unsigned bytes = rule->lane_bytes, half = rule->variant == UNPACK_LOW ? 0 : 1;
    if (unlikely(rule->vector_bytes == 8)) {
        *result = interleave(*even >> 32 * half, *odd >> 32 * half, bytes);
        return;
    }
    for (unsigned i = 0; i < rule->vector_bytes / 8U; i += 2) {
        uint64_t a = even[i + half], b = odd[i + half];
        result[i] = bytes == 8 ? a : interleave(a, b, bytes);
        result[i + 1] = bytes == 8 ? b : interleave(a >> 32, b >> 32, bytes);
    }
}

/* pshufd, which is common enough to go by words. */
static void shuffle_doublewords(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    unsigned control = control_of(rule);
    for (unsigned i = 0; i < rule->vector_bytes / 8U; i++) {
        const union operand_bits *from = step_source(step, i % 2 ? rule->last : rule->first);
        unsigned start = i / 2 * 4, pair = control >> i % 2 * 4;
        step->results->operands[0].words[i] =
            lane_get(from, start + pair % 4, 4) | lane_get(from, start + pair / 4 % 4, 4) << 32;
    }
}

/* Of each two fours of lanes, these are the ones that change. */
enum {
    FOURS_LOW = 1,
    FOURS_HIGH = 2,
    FOURS_BOTH = 3,
};

static void shuffle_fours(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step);
    for (unsigned lane = 0; lane < rule->lane_count; lane++) {
        bool changes = rule->variant >> (lane / 4 % 2) & 1;
        unsigned from = changes ? lane / 4 * 4 + (control_of(rule) >> lane % 4 * 2) % 4 : lane;
        copy_piece(result, lane, step_source(step, rule->last), from, rule->lane_bytes);
    }
}

static void shuffle_pairs(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    for (unsigned i = 0; i < rule->lane_count; i++) {
        const union operand_bits *from = step_source(step, i % 2 ? rule->last : rule->first);
        step->results->operands[0].words[i] = from->words[i / 2 * 2 + (control_of(rule) >> i) % 2];
    }
}

/* For an instruction that is another with a fixed immediate. */
static void prepare_control(struct rule_draft *draft)
{
    draft->rule->immediate = draft->rule->variant;
}

static void shuffle_blocks(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    unsigned count = rule->vector_bytes / BLOCK_BYTES, index_bits = count / 2;
    for (unsigned i = 0; i < count; i++)
        copy_piece(step->results->operands, i,
                   step_source(step, i < count / 2 ? rule->first : rule->last),
                   (control_of(rule) >> i * index_bits) % count, BLOCK_BYTES);
}

static void choose_blocks(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step);
    for (unsigned i = 0; i < 2; i++) {
        unsigned control = control_of(rule) >> 4 * i;
        if (!(control & 8))
            copy_piece(result, i, step_source(step, control & 2 ? rule->last : rule->first),
                       control & 1, BLOCK_BYTES);
    }
}

enum {
    SLIDE_LEFT,
    SLIDE_RIGHT,
    SLIDE_TWO,       /* to the right, through `last` and then `first` */
    SLIDE_TWO_WHOLE, /* the same, across the blocks */
};

static void slide(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step);
    bool is_whole = rule->variant == SLIDE_TWO_WHOLE;
    unsigned span = is_whole ? rule->lane_count : lanes_in_block(rule);
    unsigned distance = is_whole ? control_of(rule) & (span - 1) : control_of(rule);
    for (unsigned lane = 0; lane < rule->lane_count; lane++) {
        unsigned place = lane & (span - 1), start = lane - place;
        unsigned from = rule->variant == SLIDE_LEFT ? place - distance : place + distance;
        if (from < span)
            copy_piece(result, lane, step_source(step, rule->last), start + from, rule->lane_bytes);
        else if (rule->variant >= SLIDE_TWO && from < 2 * span)
            copy_piece(result, lane, step_source(step, rule->first), start + from - span,
                       rule->lane_bytes);
    }
}

static union operand_bits *start_with_first(const struct rule_step *step)
{
    union operand_bits *result = step->results->operands;
    for (unsigned i = 0; i < words_in(step->rule->operands[0].bytes); i++)
        result->words[i] = step_source(step, step->rule->first)->words[i];
    return result;
}

static void insert(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    unsigned bytes = rule->source_lane_bytes;
    unsigned count = rule->operands[0].bytes >> __builtin_ctz(bytes);
    copy_piece(start_with_first(step), control_of(rule) & (count - 1),
               step_source(step, rule->last), 0, bytes);
}

static void insert_and_clear(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = start_with_first(step);
    unsigned control = control_of(rule);
    unsigned from = rule->operands[rule->last].file == OPERAND_MEMORY ? 0 : control >> 6;
    copy_piece(result, control >> 4 & 3, step_source(step, rule->last), from, 4);
    for (unsigned left = control & 15; left; left &= left - 1)
        lane_set(result, __builtin_ctz(left), 4, 0);
}

static void extract(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    unsigned bytes = rule->source_lane_bytes, count = rule->vector_bytes >> __builtin_ctz(bytes);
    copy_piece(step_clear_result(step), 0, step_source(step, rule->last),
               control_of(rule) & (count - 1), bytes);
}

/* A mask's bits are extended to the lanes. Every other piece is as large as a lane, or larger. */
static void broadcast(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step);
    unsigned bytes = rule->source_lane_bytes, stride = max_u64(bytes, rule->lane_bytes);
    if (bytes <= 8 && !(step_source(step, rule->last)->words[0] & ones_in_bytes(bytes)))
        return;
    for (unsigned at = 0, index = 0; at < rule->vector_bytes; at += stride, index += stride / bytes)
        copy_piece(result, index, step_source(step, rule->last), 0, bytes);
}

enum {
    PERMUTE_OR_CLEAR,      /* pshufb */
    PERMUTE_IN_BLOCKS,     /* vpermilps and vpermilpd */
    PERMUTE_WHOLE,         /* The indexes are the first source. */
    PERMUTE_TWO_BY_FIRST,  /* vpermi2 */
    PERMUTE_TWO_BY_SECOND, /* vpermt2 */
};

static void permute(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step), indexes;
    if (!step_has_undefined(step, rule->first, rule->last))
        return;
    unsigned variant = rule->variant, bytes = rule->lane_bytes;
    bool is_first = variant == PERMUTE_WHOLE || variant == PERMUTE_TWO_BY_FIRST;
    unsigned control = is_first ? rule->first : rule->first + 1;
    unsigned table = is_first ? rule->first + 1 : rule->first;
    unsigned span = variant < PERMUTE_WHOLE ? lanes_in_block(rule) : rule->lane_count;
    unsigned skipped = variant == PERMUTE_IN_BLOCKS && bytes == 8 ? 1 : 0;
    uint64_t used = (variant > PERMUTE_WHOLE ? 2 * span : span) - 1;
    uint64_t clears = variant == PERMUTE_OR_CLEAR ? 0x80 : 0;
    step_read(step, control, &indexes);
    for (unsigned lane = 0; lane < rule->lane_count; lane++) {
        struct partial index = step_lane(step, control, &indexes, lane, bytes);
        if (partial_least(index) & clears)
            continue;
        unsigned from = index.value >> skipped & used;
        if (index.undefined >> skipped & (used | clears))
            lane_set(result, lane, bytes, UINT64_MAX);
        else
            copy_piece(result, lane, step_source(step, from < span ? table : rule->last),
                       (lane & ~(span - 1)) + (from & (span - 1)), bytes);
    }
}

enum {
    FIELD_IS_EXTRACTED,
    FIELD_IS_INSERTED,
};

/* The length and the place are two immediates, or two bytes of operand 1. */
static void move_field(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    unsigned word = rule->variant == FIELD_IS_INSERTED ? 1 : 0;
    struct partial control = {rule->immediate, 0};
    if (rule->operands[rule->operand_count - 1].file != OPERAND_IMMEDIATE) {
        union operand_bits values;
        step_read(step, 1, &values);
        control = step_lane(step, 1, &values, word, 8);
    }
    unsigned length = (control.value - 1) % 64 + 1, place = (control.value >> 8) % 64;
    if ((control.undefined & 0x3f3f) || length + place > 64) { /* The manual gives no result. */
        step_taint_all(step);
        return;
    }
    uint64_t *result = step->results->operands[0].words, field = ones_in_bits(length);
    uint64_t old = step_undefined(step, 0);
    result[0] = word ? (old & ~(field << place)) | (step_undefined(step, 1) & field) << place
                     : old >> place & field;
    result[1] = step_source(step, 0)->words[1];
}

static void prepare_field(struct rule_draft *draft)
{
    const uint8_t *end = draft->instruction->bytes + draft->instruction->length;
    draft->rule->immediate = end[-2] | end[-1] << 8;
}

enum {
    IN_PLACE = ROW_KEEPS_PLACES,
};

/* Where a row gives both sizes, the opmask goes by the first and the pieces have the second. */
const struct rule_row shuffle_rules[] = {
    {"movd movq movw movq2dq movdq2q movnts?", step_move, 1, 0, IN_PLACE,
     .prepare = prepare_scalar_move},
    {"movss movsd vmovsh", insert, 2, 0, IN_PLACE | ROW_IF_THREE_OPERANDS,
     .prepare = prepare_scalar_move},
    {NULL, step_move, 1, 0, IN_PLACE, .prepare = prepare_scalar_move},
    {"movlp?", insert, 2, 0, IN_PLACE | ROW_IF_THREE_OPERANDS, .lane_bytes = 8},
    {NULL, step_move, 1, 0, IN_PLACE, 8, .prepare = prepare_scalar_move},
    {"movhp?", extract, 1, 1, ROW_IF_STORE, 8, .prepare = prepare_control},
    {NULL, unpack, 2, UNPACK_LOW, .lane_bytes = 8},
    {"movlhps", unpack, 2, UNPACK_LOW, .lane_bytes = 8},
    {"movhlps", unpack, 2, UNPACK_HIGH_REVERSED, .lane_bytes = 8},

    {"punpcklbw", unpack, 2, UNPACK_LOW, .lane_bytes = 1},
    {"punpcklwd", unpack, 2, UNPACK_LOW, .lane_bytes = 2},
    {"punpckldq unpcklps", unpack, 2, UNPACK_LOW, .lane_bytes = 4},
    {"punpcklqdq unpcklpd", unpack, 2, UNPACK_LOW, .lane_bytes = 8},
    {"punpckhbw", unpack, 2, UNPACK_HIGH, .lane_bytes = 1},
    {"punpckhwd", unpack, 2, UNPACK_HIGH, .lane_bytes = 2},
    {"punpckhdq unpckhps", unpack, 2, UNPACK_HIGH, .lane_bytes = 4},
    {"punpckhqdq unpckhpd", unpack, 2, UNPACK_HIGH, .lane_bytes = 8},

    {"pshufd", shuffle_doublewords, .sources = 1},
    {"shufps", shuffle_doublewords, .sources = 2},
    {"movsldup", shuffle_doublewords, 1, 0xa0, .lane_bytes = 4, .prepare = prepare_control},
    {"movshdup", shuffle_doublewords, 1, 0xf5, .lane_bytes = 4, .prepare = prepare_control},
    {"vpermilps", shuffle_doublewords, 1, .options = ROW_IF_IMMEDIATE},
    {NULL, permute, 2, .variant = PERMUTE_IN_BLOCKS},
    {"pshufw", shuffle_fours, 1, .variant = FOURS_BOTH},
    {"pshuflw", shuffle_fours, 1, .variant = FOURS_LOW},
    {"pshufhw", shuffle_fours, 1, .variant = FOURS_HIGH},
    {"vpermq vpermpd", shuffle_fours, 1, FOURS_BOTH, .options = ROW_IF_IMMEDIATE},
    {NULL, permute, 2, .variant = PERMUTE_WHOLE},
    {"shufpd", shuffle_pairs, .sources = 2},
    {"movddup", shuffle_pairs, 1, .lane_bytes = 8},
    {"vpermilpd", shuffle_pairs, 1, .options = ROW_IF_IMMEDIATE},
    {NULL, permute, 2, .variant = PERMUTE_IN_BLOCKS},
    {"vshuf?32x4", shuffle_blocks, 2, .lane_bytes = 4},
    {"vshuf?64x2", shuffle_blocks, 2, .lane_bytes = 8},
    {"vperm2?128", choose_blocks, .sources = 2},
    {"pshufb", permute, 2, .variant = PERMUTE_OR_CLEAR},
    {"vperm? vpermps", permute, 2, .variant = PERMUTE_WHOLE},
    {"vpermi2*", permute, 3, .variant = PERMUTE_TWO_BY_FIRST},
    {"vpermt2*", permute, 3, .variant = PERMUTE_TWO_BY_SECOND},

    {"pslldq", slide, 1, SLIDE_LEFT, .lane_bytes = 1},
    {"psrldq", slide, 1, SLIDE_RIGHT, .lane_bytes = 1},
    {"palignr", slide, 2, SLIDE_TWO, .lane_bytes = 1},
    {"valign?", slide, 2, .variant = SLIDE_TWO_WHOLE},

    {"pinsr?", insert, .sources = 2},
    {"insertps", insert_and_clear, .sources = 2},
    {"vinsert?128 vinsert?32x4", insert, 2, .lane_bytes = 4, .source_lane_bytes = 16},
    {"vinsert?64x2", insert, 2, .lane_bytes = 8, .source_lane_bytes = 16},
    {"vinsert?32x8", insert, 2, .lane_bytes = 4, .source_lane_bytes = 32},
    {"vinsert?64x4", insert, 2, .lane_bytes = 8, .source_lane_bytes = 32},
    {"pextr? extractps", extract, .sources = 1},
    {"vextract?128 vextract?32x4", extract, 1, .lane_bytes = 4, .source_lane_bytes = 16},
    {"vextract?64x2", extract, 1, .lane_bytes = 8, .source_lane_bytes = 16},
    {"vextract?32x8", extract, 1, .lane_bytes = 4, .source_lane_bytes = 32},
    {"vextract?64x4", extract, 1, .lane_bytes = 8, .source_lane_bytes = 32},
    {"extrq", move_field, 1, FIELD_IS_EXTRACTED, .prepare = prepare_field},
    {"insertq", move_field, 2, FIELD_IS_INSERTED, .prepare = prepare_field},

    {"vbroadcasts? vpbroadcast?", broadcast, .sources = 1},
    {"vbroadcast?32x2", broadcast, 1, .lane_bytes = 4, .source_lane_bytes = 8},
    {"vbroadcast?128 vbroadcast?32x4", broadcast, 1, .lane_bytes = 4, .source_lane_bytes = 16},
    {"vbroadcast?64x2", broadcast, 1, .lane_bytes = 8, .source_lane_bytes = 16},
    {"vbroadcast?32x8", broadcast, 1, .lane_bytes = 4, .source_lane_bytes = 32},
    {"vbroadcast?64x4", broadcast, 1, .lane_bytes = 8, .source_lane_bytes = 32},
    {"vpbroadcastmb2q", broadcast, 1, .lane_bytes = 8, .source_lane_bytes = 1},
    {"vpbroadcastmw2d", broadcast, 1, .lane_bytes = 4, .source_lane_bytes = 2},
    {0},
};
