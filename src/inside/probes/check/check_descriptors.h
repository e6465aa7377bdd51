/* For dowse-valgrind's --track-fds: where each file descriptor was opened and closed, and which are
 * misused or left open. Call these only if descriptors are tracked. */
#pragma once

#include "engine/probe.h"

void check_descriptors_before(struct engine_thread *thread, const struct system_call *call);
void check_descriptors_after(struct engine_thread *thread, const struct system_call *call);

/** Tells dowse of those that are still open. */
void check_descriptors_end(struct engine_thread *thread);
