/* Tests the accesses of which an outline says where their pointers come from.
 *
 * Each compares its address inline with an allowance, and leaves the rest to the judge. The
 * allowance is empty at first, so the judge sees every pointer's first access. */
#pragma once

#include "engine/code/ops.h"
#include "probes/bounds/outlines.h"

/** For a FACT_ROOT, a FACT_ALLOCA or a FACT_ACCESS. */
void accesses_add_fact(struct ops *ops, const struct instruction *instruction,
                       struct known_fact *known);

/** Completes @pointer, which has its address, by an @anchor of @known. False if it leads to no
 * area. */
bool accesses_locate(struct engine_thread *thread, const struct known_fact *known,
                     const struct outline_anchor *anchor, struct located_pointer *pointer);

/** Goes to @alarm unless @bytes at the address in the register @address lie within the `struct
 *  allowance` at @allowed. It changes that register. */
void accesses_test(struct ops *ops, struct op_value address, unsigned bytes,
                   struct op_value allowed, struct op_label alarm);
