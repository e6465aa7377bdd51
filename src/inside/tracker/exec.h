/* Follows the process into the programs that it starts, also when it gives them an environment
 * without the tracker. All of this is safe in the child of a vfork. */
#pragma once

void exec_find_next(void);

/** In a process that has just been executed, and reports to the run in @folder. */
void exec_start(const char *folder);
