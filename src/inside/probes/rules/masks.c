/* Instructions in which a mask chooses among lanes, and those that turn lanes into masks or back.
 */
#include "probes/rules/step.h"

enum {
    ZEROS = RULE_OPERANDS_MAX, /* in place of an operand */
};

/* Then it is not worth reading a mask's value. */
static bool is_all_defined(const struct rule_step *step)
{
    return !step->sources->opmask && !step_has_undefined(step, 0, step->rule->operand_count - 1);
}

static unsigned unselected_side(const struct rule *rule, unsigned operand)
{
    return rule->is_zeroing ? ZEROS : operand;
}

void masks_apply_opmask(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    if (is_all_defined(step))
        return;
    struct partial mask = step_opmask(step);
    union operand_bits *result = step->results->operands;
    if (rule->operands[0].file == OPERAND_MASK) {
        result->words[0] = (result->words[0] & mask.value) | mask.undefined;
        return;
    }
    unsigned bytes = rule->lane_bytes;
    for (uint64_t left = ~partial_least(mask) & ones_in_bits(rule->lane_count); left;
         left &= left - 1) {
        unsigned lane = __builtin_ctzll(left);
        uint64_t kept = rule->is_zeroing ? 0 : lane_get(step_source(step, 0), lane, bytes);
        lane_set(result, lane, bytes, kept | ones_if(mask.undefined >> lane & 1));
    }
}

/* Each lane of operand 0 comes from @on or from @off, by its bit of @choice. `variant` is set if
 * one of them is memory of which only some lanes are accessed, so that its values cannot tell. */
static void choose_lanes(const struct rule_step *step, struct partial choice, unsigned off,
                         unsigned on)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step), on_values, off_values;
    unsigned bytes = rule->lane_bytes;
    bool has_values = choice.undefined && !rule->variant;
    if (has_values)
        step_read(step, on, &on_values);
    if (has_values && off != ZEROS)
        step_read(step, off, &off_values);
    for (unsigned lane = 0; lane < rule->lane_count; lane++) {
        unsigned side = choice.value >> lane & 1 ? on : off;
        uint64_t undefined = UINT64_MAX;
        if (!(choice.undefined >> lane & 1))
            undefined = side == ZEROS ? 0 : lane_get(step_source(step, side), lane, bytes);
        else if (has_values)
            undefined =
                partial_either(step_lane(step, on, &on_values, lane, bytes),
                               off == ZEROS ? (struct partial){0, 0}
                                            : step_lane(step, off, &off_values, lane, bytes));
        lane_set(result, lane, bytes, undefined);
    }
}

static void prepare_choice(struct rule_draft *draft)
{
    const struct instruction *instruction = draft->instruction;
    draft->rule->variant =
        instruction->access_count && instruction->accesses->shape != ACCESS_PLAIN;
}

static struct partial signs_of(const struct rule_step *step, unsigned operand)
{
    const struct rule *rule = step->rule;
    unsigned bytes = rule->lane_count * rule->lane_bytes;
    union operand_bits values;
    step_read(step, operand, &values);
    return (struct partial){lanes_signs(&values, bytes, rule->lane_bytes),
                            lanes_signs(step_source(step, operand), bytes, rule->lane_bytes)};
}

static void blend_by_immediate(const struct rule_step *step)
{
    struct partial choice = {(step->rule->immediate & 0xff) * 0x101, 0};
    choose_lanes(step, choice, step->rule->first, step->rule->last);
}

static void blend_by_signs(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    choose_lanes(step, signs_of(step, rule->last), rule->first, rule->first + 1);
}

static void blend_by_opmask(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    choose_lanes(step, step_opmask(step), unselected_side(rule, rule->first), rule->last);
}

/* A gather or a scatter also clears its mask, which is then a result. */
static void move_by_opmask(const struct rule_step *step)
{
    step_fill_results(step, false);
    if (!is_all_defined(step))
        choose_lanes(step, step_opmask(step), unselected_side(step->rule, 0), 1);
}

/* The operands are the result, the mask and the source. */
static void move_by_signs(const struct rule_step *step)
{
    step_fill_results(step, false);
    if (!is_all_defined(step))
        choose_lanes(step, signs_of(step, 1), unselected_side(step->rule, 0), 2);
}

static void prepare_masked_move(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    if (!rule->operands[0].writes) /* maskmovdqu and maskmovq imply their memory. */
        rule_swap_operands(rule, 0, 2);
    rule->is_zeroing = rule->operands[0].file != OPERAND_MEMORY;
    prepare_choice(draft);
}

static void prepare_gather(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    const struct access *access = draft->instruction->accesses;
    rule->lane_bytes = access->lane_bytes;
    rule->lane_count = access->lane_count;
    rule->operands[access->writes ? 0 : 1].bytes = access->lane_count * access->lane_bytes;
    if (rule->opmask)
        rule->operands[rule->operand_count++] = (struct operand_use){
            OPERAND_MASK, rule->opmask, .writes = true, .clears_rest = true, .bytes = 8};
    else
        rule_swap_operands(rule, 1, 2);
    prepare_choice(draft);
}

enum {
    LANES_COMPRESS,
    LANES_EXPAND,
};

/* From the first undefined bit of the mask on, no lane's place is certain. */
static void move_packed(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step);
    if (is_all_defined(step))
        return;
    unsigned bytes = rule->lane_bytes, packed = 0;
    for (unsigned lane = 0; rule->opmask && !rule->is_zeroing && lane < rule->lane_count; lane++)
        lane_set(result, lane, bytes, lane_get(step_source(step, 0), lane, bytes));
    struct partial mask = step_opmask(step);
    bool expands = rule->variant == LANES_EXPAND;
    for (uint64_t left = partial_most(mask); left; left &= left - 1, packed++) {
        unsigned lane = __builtin_ctzll(left);
        uint64_t undefined = lane_get(step_source(step, 1), expands ? packed : lane, bytes);
        lane_set(result, expands ? lane : packed, bytes,
                 undefined | ones_if(mask.undefined & ones_in_bits(lane + 1)));
    }
}

static void gather_signs(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    step->results->operands[0].words[0] =
        lanes_signs(step_source(step, 1), rule->vector_bytes, rule->lane_bytes);
}

static void spread_mask(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    union operand_bits *result = step_clear_result(step);
    for (uint64_t left = step_undefined(step, 1) & ones_in_bits(rule->lane_count); left;
         left &= left - 1)
        lane_set(result, __builtin_ctzll(left), rule->lane_bytes, UINT64_MAX);
}

static void join_masks(const struct rule_step *step)
{
    unsigned half = step->rule->lane_bytes * 4;
    step_put(step, 0,
             step_undefined(step, 1) << half | (step_undefined(step, 2) & ones_in_bits(half)));
}

static void prepare_mask_move(struct rule_draft *draft)
{
    struct rule *rule = draft->rule;
    rule_prepare_masks(draft);
    rule->operands[1].bytes = min_u64(rule->operands[1].bytes, rule->lane_bytes);
    rule_prepare_copy(draft);
}

enum {
    CHOOSING = ROW_KEEPS_PLACES | ROW_HANDLES_OPMASK,
};

const struct rule_row mask_rules[] = {
    {"movap? movup? movdqa* movdqu* movntdq* movntp? movntq lddqu", move_by_opmask, 1,
     .options = CHOOSING | ROW_IF_OPMASK, .prepare = prepare_choice},
    {NULL, step_move, 1, .options = ROW_KEEPS_PLACES, .prepare = rule_prepare_copy},
    {"vmaskmovp? vpmaskmov?", move_by_signs, 3, .options = CHOOSING,
     .prepare = prepare_masked_move},
    {"maskmovdqu maskmovq", move_by_signs, 3, .options = CHOOSING, .lane_bytes = 1,
     .prepare = prepare_masked_move},
    {"vgather?p? vpgather?? vscatter?p? vpscatter??", move_by_opmask, 2,
     .options = CHOOSING | ROW_IF_OPMASK, .prepare = prepare_gather},
    {NULL, move_by_signs, 3, .options = CHOOSING, .prepare = prepare_gather},
    {"vcompressp? vpcompress?", move_packed, 2, LANES_COMPRESS, .options = ROW_HANDLES_OPMASK},
    {"vexpandp? vpexpand?", move_packed, 2, LANES_EXPAND, .options = ROW_HANDLES_OPMASK},

    {"blendp? pblendw vpblendd", blend_by_immediate, 2, .options = CHOOSING},
    {"blendvp? pblendvb", blend_by_signs, 3, .options = CHOOSING},
    {"vblendmp? vpblendm?", blend_by_opmask, 2, .options = CHOOSING, .prepare = prepare_choice},

    {"pmovmskb vpmovb2m", gather_signs, 2, .lane_bytes = 1},
    {"vpmovw2m", gather_signs, 2, .lane_bytes = 2},
    {"movmskps vpmovd2m", gather_signs, 2, .lane_bytes = 4},
    {"movmskpd vpmovq2m", gather_signs, 2, .lane_bytes = 8},
    {"vpmovm2?", spread_mask, .sources = 2},
    {"kmov?", step_move, 1, .options = ROW_KEEPS_PLACES, .prepare = prepare_mask_move},
    {"knot?", step_move, 1, .options = ROW_KEEPS_PLACES, .prepare = rule_prepare_masks},
    {"kunpck??", join_masks, 2, .prepare = rule_prepare_masks},
    {0},
};
