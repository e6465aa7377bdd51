/* The program's calls about its resource limits. ledger/writer/footprint.h keeps those on memory.
 */
#pragma once

#include "engine/probe.h"

/** getrlimit, setrlimit or prlimit64. */
long limits_call(struct engine_thread *thread, const struct system_call *call);

/** While the soft limit on the stack is the first of these, the program is told the second, from
 *  which its threads take the size of their stacks. A probe may set them at its start. */
extern uint64_t limits_stack_bytes, limits_stack_bytes_shown;
