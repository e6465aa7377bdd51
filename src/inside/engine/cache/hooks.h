/* Lets a probe act on the program's functions by address. Any thread may call these at any time,
 * except from a probe's `before_instruction` and `after_instruction`. An address has one hook or
 * one replacement, which lasts until its code is unmapped. */
#pragma once

#include "engine/x86/emit.h"

/** Calls @function(thread, @data) whenever the instruction at @address is about to run. The
 * function may answer in place of the program's with thread_return. */
void hooks_add(uint64_t address, callout_function *function, const void *data);

/** Runs @replacement, translated, in place of the code at @address. It may be a function of the
 *  probe's: the engine's own executable is a module like any other. */
void hooks_replace(uint64_t address, uint64_t replacement);

/* For the engine, under its lock. */

bool hooks_exist_at(uint64_t address);

/** Emits the calls for a block that starts at @address. Returns its replacement, or 0. */
uint64_t hooks_emit(struct emitter *code, uint64_t address);
void hooks_remove(struct range range);
