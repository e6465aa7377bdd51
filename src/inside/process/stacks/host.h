/* What the walker needs from the tracker or the engine. Each of them defines all of this. */
#pragma once

#include "ledger/writer/site_index.h"
#include "process/process.h"
#include "unwind/cfi.h"

struct walker;

/** Sets the ledger_frame of @pc, or 0 for dowse's own code, and the tables of its module. Outside
 *  every module it sets nothing and returns false. */
bool stack_host_find(uint64_t pc, uint64_t *frame, struct cfi_module *tables);

/** For a @pc that no table covers: the rules, if they can be told from the code. */
bool stack_host_infer_row(uint64_t pc, struct cfi_row *out);

/** For a walk that needs every register: walker_walk_in_full, from the same caller. */
struct ledger_stack stack_host_walk_in_full(struct walker *walker);

enum {
    WIPED_STACK_BYTES = 8 << 10
};

/** Within a call of the allocator whose stack pointer was @sp: zeroes that much of the dead stack,
 *  which is known to be there. */
void stack_host_wipe(uint64_t sp);
