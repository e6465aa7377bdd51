/* What is special about musl. Its loader is its C library, and it has no unwind tables. */
#pragma once

#include "engine/load/modules.h"

/** During `module_loaded`, before all else. If the module is or has musl, it no longer counts as a
 *  loader. Returns whether it does. */
bool musl_module_loaded(struct engine_module *module);

/** Whether the instruction at @address belongs to a routine that reads a string by aligned words of
 *  four bytes, and so past its end. */
bool musl_reads_words_at(uint64_t address);

/** As cfi_find_row, for code of musl's: finds the rules by following the code to a return. */
bool musl_infer_row(uint64_t pc, struct cfi_row *out);
