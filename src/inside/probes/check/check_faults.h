/* For `check`: turns a fault of the program's into an error. */
#pragma once

#include "engine/probe.h"

/** Reports the access that has faulted, unless it was reported before it was made, or the program
 *  handles the fault and the memory is its own. */
void check_faults_report(struct engine_thread *thread, const siginfo_t *info, bool is_fatal);
