/* For `check` and `usage`: the memory that the program manages by itself. It hears of mappings from
 * their system calls, and of pools from dowse.h. */
#pragma once

#include "probes/heap/heap.h"

/** For the members of `struct probe` that have these names. */
void own_memory_module_loaded(struct engine_module *module);
void own_memory_before_system_call(struct engine_thread *thread, const struct system_call *call);
void own_memory_after_system_call(struct engine_thread *thread, const struct system_call *call);
