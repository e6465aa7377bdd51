/* For `check`: an overflow that the stack protector or _FORTIFY_SOURCE finds is an error too. The
 * program may catch the abort that follows, and then end as if all were well. */
#pragma once

#include "engine/load/modules.h"

void check_defences_module_loaded(struct engine_module *module);
