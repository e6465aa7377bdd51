/* Follows undefined bits through one instruction, just before it runs, and reports their uses. */
#pragma once

#include "probes/rules/rule.h"

enum follow_kind {
    FOLLOW_RULE,
    FOLLOW_REPEATED, /* a string instruction with `rep` */
    FOLLOW_BRANCH,
    FOLLOW_LOOP,   /* `loop` and `jrcxz` */
    FOLLOW_TARGET, /* an indirect jump or call */
    FOLLOW_SAVE,   /* xsave and its kin */
    FOLLOW_RESTORE,
};

/** All that is needed of the instruction. It is copied into the cache up to follow_bytes. */
struct follow_step {
    struct access accesses[2];
    uint8_t access_count, kind;
    int8_t target_register; /* or NO_REGISTER */
    bool is_in_loader;
    uint16_t address_registers;
    /* Those that a branch reads. Otherwise the translation takes the conditions that a rule sets to
     * be defined, unless it `keeps_conditions`, and these are the ones that it relies on. */
    uint16_t conditions;
    bool keeps_conditions;
    struct rule rule; /* for FOLLOW_RULE and FOLLOW_REPEATED */
};

/** Whether follow_run must be called for @instruction even if all that it reads is defined. */
bool follow_is_always_needed(const struct instruction *instruction);

/** Sets all but what concerns a rule's conditions. Needs the engine's lock. */
void follow_prepare(struct follow_step *out, const struct instruction *instruction);

static inline size_t follow_bytes(const struct follow_step *step)
{
    return step->kind > FOLLOW_REPEATED
               ? offsetof(struct follow_step, rule)
               : offsetof(struct follow_step, rule.operands) +
                     step->rule.operand_count * sizeof *step->rule.operands;
}

/** A callout, with a `struct follow_step` as its data. For a plain access that reads, it also
 *  reports forbidden bytes. */
void follow_run(struct engine_thread *thread, const void *data);
