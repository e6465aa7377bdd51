/* A process as `monitor` sees it while one of its threads waits in VALGRIND_MONITOR_COMMAND. It
 * shows no other thread, and those run on. */
#pragma once

#include "capture/gdb/debuggee.h"

/** @live must be that of a process under `check`. Release it with close_cleanup of its `pidfd`. */
void asker_init(struct debuggee *debuggee, struct live *live);
