/* mallinfo, mallinfo2, malloc_stats and malloc_info, for the heap that the program really has. */
#pragma once

#include "engine/load/modules.h"

/** After allocator_module_loaded. */
void statistics_module_loaded(struct engine_module *module);

/** How much the replacement that starts at @address writes to where rdi points; mostly 0. */
size_t statistics_result_bytes(uint64_t address);
