/* The code that `check` puts before each access, and what it does when that finds something. */
#pragma once

#include "engine/probe.h"

void check_code_before_instruction(struct emitter *code, struct block_plan *plan, unsigned index);
uint64_t check_code_skip_fault(uint64_t host_address);

/** Reports the access that has faulted, unless it was reported before it was made, or the program
 *  handles the fault and the memory is its own. */
void check_code_report_fault(struct engine_thread *thread, const siginfo_t *info, bool is_fatal);
