/* sigaction for the tracker's own use. The C library's would meet the program's seccomp filters. */
#pragma once

#include "base/signals.h"

bool actions_get(int signal, struct sigaction *out);

/** An action with a handler must name its restorer, as one from actions_get does. */
bool actions_set(int signal, const struct sigaction *action);

/** For a handler that the program knows nothing of to return to. */
__attribute__((visibility("hidden"))) void actions_own_restorer(void);
