/* Takes undefined bits through one instruction by its rule, as the probe does. */
#pragma once

#include "claims.h"
#include "probes/rules/rule.h"
#include "processor.h"

/** A machine's undefined bits. The flags of `bits` are not used. */
struct undefined_machine {
    struct machine bits;
    uint16_t conditions;
};

/** @state must be the one from claims_choose_state, before the instruction. Returns what is wrong
 *  with the form of the results, or NULL. */
const char *propagate(const struct instruction *instruction, const struct rule *rule,
                      const struct machine *state, struct undefined_machine *undefined);

/** The offset in a machine of a member of a set of registers, other than the flags. */
struct range machine_register(unsigned member);

/** The offset in a machine of an operand, or of one lane if it is gathered. */
size_t machine_operand(const struct instruction *instruction, const struct operand_use *use,
                       const struct machine *state, unsigned lane);
