/* The program's calls about its resource limits. ledger/writer/footprint.h keeps those on memory.
 */
#pragma once

#include "engine/probe.h"

/** getrlimit, setrlimit or prlimit64. */
long limits_call(struct engine_thread *thread, const struct system_call *call);
