/* A seccomp filter that dowse itself was started under. It cannot be extended, so it applies to
 * the calls of dowse, of the tracker and of the engine. */
#pragma once

#include "base/macros.h"

bool own_filter_exists(void);

/** The name of a system call that dowse may need and the filter would kill it for, or NULL. */
const char *own_filter_deadly_call(void);
