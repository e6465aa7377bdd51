/* Follows execve, by executing the engine again. */
#pragma once

#include "engine/probe.h"

/** execve and execveat. What the engine cannot load is left to the kernel, to refuse or to run. */
long exec_call(struct engine_thread *thread, const struct system_call *call);

/** Frees what a vfork child has left in its parent's memory. */
void exec_release(struct engine_thread *thread);
