/* The beginnings and ends of threads and processes. */
#pragma once

#include "engine/probe.h"

/** clone, clone3, fork and vfork. */
long clone_call(struct engine_thread *thread, struct system_call call);

/** exit and exit_group. Returns only to let a held signal go first. */
long clone_exit(struct engine_thread *thread, const struct system_call *call);

/** After signal_mask_close: ends the calling thread, unless that would end its process. */
void clone_exit_unless_last(struct engine_thread *thread, long status);
