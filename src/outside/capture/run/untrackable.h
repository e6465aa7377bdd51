/* Why the loader would not put the tracker in a program, or the engine would not load it. */
#pragma once

#include <stdbool.h>

/** A sentence that says why nothing was recorded of @program, a path or a name on the PATH.
 *  The caller frees it. */
char *untrackable_explain(const char *program, bool under_engine);
