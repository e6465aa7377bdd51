/* What the leader does for dowse while the process is stopped. */
#pragma once

#include "probes/debug/state.h"

/** Returns the answer to any order but the two that end a stop. */
int64_t orders_carry_out(struct engine_thread *thread, struct debug_order order,
                         union desk_data *data);
