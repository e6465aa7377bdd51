/* Applies a rule, and has what the functions of several families need. */
#include "probes/rules/step.h"

#include "engine/x86/vectors.h"
#include "probes/rules/conditions.h"

/* A masked access may run into a page that is not there, with lanes that it leaves out. */
static void read_memory(union operand_bits *out, uint64_t address, unsigned bytes)
{
    out->words[0] = 0;
    if (likely(program_read(out, address, bytes)))
        return;
    *out = (union operand_bits){0};
    unsigned before = min_u64(bytes, PAGE_BYTES - address % PAGE_BYTES);
    if (before < bytes && !program_read(out, address, before))
        program_read(out->bytes + before, address + before, bytes - before);
}

static void repeat_element(union operand_bits *bits, unsigned bytes)
{
    uint64_t word = bits->words[0];
    for (; bytes < 8; bytes *= 2)
        word |= word << 8 * bytes;
    for (unsigned i = 0; i < ARRAY_COUNT(bits->words); i++)
        bits->words[i] = word;
}

void step_read(const struct rule_step *step, unsigned operand, union operand_bits *out)
{
    const struct operand_use *use = &step->rule->operands[operand];
    switch (use->file) {
    case OPERAND_VECTOR:
        vectors_read_part(use->number, out->bytes, use->bytes);
        break;
    case OPERAND_MEMORY:
        read_memory(out, step->values->addresses[use->number], use->bytes);
        if (use->is_broadcast)
            repeat_element(out, use->bytes);
        break;
    case OPERAND_MASK:
        out->words[0] = vectors_read_opmask(use->number);
        break;
    default: /* No rule looks at the value of an x87 register. */
        vectors_read_mmx(use->number, out->bytes);
    }
}

/* xsave and its kin have more bytes than there is room for. */
static unsigned held_bytes(const struct operand_use *use)
{
    return min_u64(use->bytes, RULE_OPERAND_BYTES);
}

bool step_has_undefined(const struct rule_step *step, unsigned first, unsigned last)
{
    uint64_t any = 0;
    for (unsigned operand = first; operand <= last; operand++) {
        for (unsigned i = 0; i < words_in(held_bytes(&step->rule->operands[operand])); i++)
            any |= step_source(step, operand)->words[i];
    }
    return any;
}

void step_fill_results(const struct rule_step *step, bool is_undefined)
{
    for (unsigned operand = 0; operand < step->rule->operand_count; operand++) {
        const struct operand_use *use = &step->rule->operands[operand];
        for (unsigned at = 0; use->writes && at < held_bytes(use); at += 8)
            step->results->operands[operand].words[at / 8] =
                is_undefined ? ones_in_bytes(held_bytes(use) - at) : 0;
    }
    step->results->conditions = conditions_if(is_undefined, CONDITIONS_ALL);
}

struct partial step_opmask(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    uint64_t value = rule->opmask ? vectors_read_opmask(rule->opmask) : UINT64_MAX;
    return (struct partial){value & ones_in_bits(rule->lane_count), step->sources->opmask};
}

bool step_taint_all(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    bool any = step->sources->opmask || (step->sources->conditions & rule->conditions_read);
    for (unsigned i = 0; i < rule->operand_count; i++)
        any |= rule->operands[i].reads && step_has_undefined(step, i, i);
    step_fill_results(step, any);
    return any;
}

void step_move(const struct rule_step *step)
{
    const struct rule *rule = step->rule;
    const union operand_bits *from = step_source(step, rule->last);
    unsigned had = words_in(rule->operands[rule->last].bytes);
    step_put(step, 0, from->words[0]);
    for (unsigned i = 1; i < words_in(rule->operands[0].bytes); i++)
        step->results->operands[0].words[i] = i < had ? from->words[i] : 0;
}

void step_exchange(const struct rule_step *step)
{
    for (unsigned i = 0; i < words_in(step->rule->operands[0].bytes); i++) {
        step->results->operands[0].words[i] = step_source(step, 1)->words[i];
        step->results->operands[1].words[i] = step_source(step, 0)->words[i];
    }
}

void step_define_all(const struct rule_step *step)
{
    step_fill_results(step, false);
}

static void taint_all(const struct rule_step *step)
{
    step_taint_all(step);
}

static const struct rule_row nameless_rules[] = {
    [ROW_DEFINED] = {.apply = step_define_all},
    /* Its lanes are not known, so any bit of the opmask counts. */
    [ROW_OTHER] = {.apply = taint_all, .options = ROW_HANDLES_OPMASK, .lane_bytes = 1},
};

const struct rule_row *const rule_families[] = {
    nameless_rules, general_rules, arithmetic_rules, bit_rules, comparison_rules,
    mask_rules,     shuffle_rules, lane_rules,       x87_rules,
};

__attribute__((noinline)) static void apply_indirectly(struct rule_step step)
{
    const struct rule *rule = step.rule;
    struct rule_bits whole;
    whole.opmask = step.sources->opmask;
    whole.conditions = step.sources->conditions;
    for (unsigned i = 0; i < rule->operand_count; i++) {
        whole.operands[i] = step.sources->operands[i];
        if (rule->operands[i].is_broadcast)
            repeat_element(&whole.operands[i], rule->operands[i].bytes);
    }
    step.sources = &whole;
    const struct rule_row *row = rule_row_of(rule);
    row->apply(&step);
    if (rule->opmask && !(row->options & ROW_HANDLES_OPMASK))
        masks_apply_opmask(&step);
}

void rule_apply(const struct rule *rule, const struct rule_values *values,
                const struct rule_bits *sources, struct rule_bits *results)
{
    struct rule_step step = {rule, values, sources, results};
    results->conditions = 0;
    if (unlikely(rule->is_indirect))
        apply_indirectly(step);
    else
        rule_row_of(rule)->apply(&step);

    unsigned conditions = (results->conditions & rule->conditions_made) |
                          (sources->conditions & rule->conditions_kept);
    unsigned mixed = CONDITIONS_ALL & ~(rule->conditions_made | rule->conditions_kept);
    if (unlikely(mixed))
        conditions |= conditions_with_compounds(conditions) & mixed;
    results->conditions = conditions;
}
