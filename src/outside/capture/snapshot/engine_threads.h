/* The program's own registers, for the threads of a process that is stopped under the engine. */
#pragma once

#include "ledger/layout/layout.h"
#include "target/target.h"

/** Does nothing unless @layout is that of `check` or `usage`. A thread that was running the
 *  program's code keeps a rip in the engine's cache, so its frames have no names. */
void engine_threads_restore(struct target *target, const struct ledger_layout *layout);
