/* The program's own wrappers and replacements of functions, which it names with the macros
 * I_WRAP_SONAME_FNNAME_ZU and their kin of valgrind.h. A wrapper comes before any hook of the
 * probe's, which acts when the wrapper calls the original. */
#pragma once

#include "engine/load/modules.h"
#include "engine/thread.h"
#include "engine/x86/emit.h"

/** A probe's `start` sets this. Otherwise such functions are like any others. */
extern bool wrappers_are_wanted;

/* For the engine. */

/** The function in whose place the current wrapper runs, or 0 in a replacement. */
uint64_t wrappers_original(const struct engine_thread *thread);

/** Just before a call of @function that is to reach no wrapper. */
void wrappers_pass_over(struct engine_thread *thread, uint64_t function, uint64_t return_address);

/* These need its lock. */

void wrappers_module_loaded(struct engine_module *module);
void wrappers_module_unloaded(const struct engine_module *module);
bool wrappers_exist_at(uint64_t address);

/** For the start of a block at @address. */
void wrappers_emit(struct emitter *code, uint64_t address);
