/* The Unix socket on which dowse waits for gdb. Only its owner can connect to it. */
#pragma once

#include "base/error.h"

/** Makes @given absolute, and fails if no socket can be made there or gdb could not name it. The
 *  caller frees *@out. */
struct error *listener_check_path(const char *given, char **out);

/** For such a path. It never replaces a file. The caller closes *@out, and removes @path. */
struct error *listener_open(const char *path, int *out);

/** Waits a few milliseconds at most. Returns a connection of this user's, or -1. */
int listener_accept(int listener);
