/* Leads the program's calls of libc's string routines to those of probes/heap/routines.h. */
#pragma once

#include "engine/load/modules.h"
#include "engine/thread.h"

/** For `module_loaded`. @on_tell becomes the hook by which they tell. */
void redirect_module_loaded(struct engine_module *module, callout_function *on_tell);

/** Call it before a vector read by @instruction is reported as an error. It warns, once, if that
 *  may lie in a string routine of libc's that has no exact version. */
void redirect_doubt_vector_read(uint64_t instruction);

/** The name of the routine that starts at @address, or NULL. */
const char *redirect_name(uint64_t address);
