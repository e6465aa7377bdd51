/* The block that is being translated, as the parts of the simulation share it. Needs the engine's
 * lock. */
#pragma once

#include "probes/simulation/core.h"

extern struct simulated_block {
    const struct block_plan *plan;
    uint64_t frame;  /* of its first instruction */
    bool is_counted; /* at the code that is being added, the clock includes the block */
} simulated_block;

/** The slot that counts @event and the next for the instruction at @frame. */
uint32_t translation_tally_at(uint64_t frame, enum cost_event event);

/** The same for instruction @index of the block. It is quicker, and may give a new slot. */
uint32_t translation_tally(unsigned index, enum cost_event event);

/** The time at instruction @index, less the clock at the code that is being added. */
int translation_tick(unsigned index);

/** Stores the time that is @tick from the clock. It may change the register @spare. */
void translation_put_time(struct ops *ops, struct op_value to, int tick, struct op_value spare);

/** Sets the register @to to the address of @place, with its segment. It may change @spare. */
void translation_put_address(struct ops *ops, struct op_value to, struct operand_place place,
                             struct op_value spare);

/** The kind of reference that @access counts as: EVENT_DR or EVENT_DW. */
static inline enum cost_event translation_event_of(const struct access *access)
{
    return access->writes && (!access->reads || model.options.updates_are_writes) ? EVENT_DW
                                                                                  : EVENT_DR;
}
