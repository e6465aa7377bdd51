/* Leads the program's calls of libc's string routines to those of probes/heap/routines.h. */
#pragma once

#include "engine/load/modules.h"
#include "engine/thread.h"

/** For `module_loaded`. @on_tell becomes the hook of routines_tell. */
void redirect_module_loaded(struct engine_module *module, callout_function *on_tell);

/** The name of the routine that starts at @address, or NULL. */
const char *redirect_name(uint64_t address);
