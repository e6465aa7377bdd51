/* Says which of a rule's sources each undefined byte of its results came from. */
#pragma once

#include "probes/undefined/contents.h"

/** One run of a rule. */
struct rule_run {
    const struct rule *rule;
    struct rule_values values;
    struct rule_bits sources, results;
    /* The origins of the lanes of each access, and then of each result. */
    struct byte_origin loaded[2][LANES_MAX];
    struct byte_origin made[RULE_OPERANDS_MAX][LANES_MAX];
    struct byte_origin of_conditions;
};

/** The origins of the register that @use names. They count from the register's start. */
static inline struct byte_origin *causes_of_register(struct register_origins *origins,
                                                     const struct operand_use *use)
{
    if (likely(use->file == OPERAND_GENERAL))
        return origins->general[use->number];
    if (likely(use->file == OPERAND_VECTOR))
        return origins->vectors[use->number];
    return use->file == OPERAND_MASK ? origins->masks[use->number] : origins->x87;
}

/** After rule_apply: sets `made` for the lanes of each result that have undefined bits, and
 *  `of_conditions` if any condition is undefined. */
void causes_find(struct rule_run *run, struct register_origins *origins);
