/* Finds out which bytes of the stack an instruction makes new. Needs the engine's lock.
 *
 * Mostly those are what it lowers rsp over. But a function may use the red zone, below rsp, and may
 * lower rsp over what it has put there. All the frame of such a function is new at its entry. */
#pragma once

#include "engine/probe.h"

/** How many bytes below rsp are new at the entry of the function at @address. */
uint32_t frames_new_at_entry(uint64_t address);

/** How many bytes below rsp instruction @index makes new, if that is a constant. Those that it
 *  writes do not count. */
uint32_t frames_new_bytes(const struct block_plan *plan, unsigned index);

/** How an instruction lowers rsp by what is no constant, as `alloca` does. */
struct frame_growth {
    int8_t reg;       /* NO_REGISTER if it does not */
    bool is_distance; /* or else the register has the new rsp */
};

struct frame_growth frames_growth(const struct block_plan *plan, unsigned index);

/** Whether the jump that ends the block is a tail call. */
bool frames_jump_is_call(const struct block_plan *plan);

/** When a module is unloaded. */
void frames_forget(void);
