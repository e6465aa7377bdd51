/* Finds the allocator and the unwinder that are linked into a module, and plans the detours with
 * which the tracker sees their calls. */
#pragma once

#include "capture/import/module_cache.h"

/** For LETTER_DETOURS: fills @out with the piece that starts at item @first. @module may be NULL.
 */
void detour_plan_give(struct known_module *module, uint64_t first, struct detour_section *out);
