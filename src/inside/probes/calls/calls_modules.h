/* What the probe knows of the program's code: stubs, entries, and where to collect. Needs the
 * engine's lock. */
#pragma once

#include "engine/load/modules.h"

/** Whether added code must look at `is_collecting`. Once set, it stays so. */
extern bool calls_are_limited;

enum stub_kind {
    STUB_NONE,
    STUB_FOR_CALLER, /* in .plt: its instructions count for the call, as Callgrind has it */
    STUB_FOR_ITSELF, /* in .plt.got and the like */
};

/** Waits for dowse to find the functions that have triggers, if it has any names for those. */
void calls_module_loaded(struct engine_module *module);

/** @module may be NULL. */
enum stub_kind calls_stub_at(const struct engine_module *module, uint64_t address);

/** Whether a jump to @address is a tail call. */
bool calls_enters_function(uint64_t address);

/** The same for a direct jump at @from, in @module. A function's own start may be a loop's. */
bool calls_jump_is_call(const struct engine_module *module, uint64_t from, uint64_t to);

/** Of the function at a ledger_frame: a bit for each `enum cost_trigger`. */
unsigned calls_triggers_at(uint64_t frame);
