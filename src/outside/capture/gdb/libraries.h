/* What gdb learns of the files that a stopped process has loaded. */
#pragma once

#include "capture/gdb/debuggee.h"

/** Appends the loader's lists as gdb's `library-list-svr4`. A file that stands for dowse's own
 *  string routines comes last, so that gdb can name them and find their callers. With
 *  @lists_vdso, so does a copy of the vDSO, for a gdb that cannot find that by itself. */
void libraries_describe(struct debuggee *debuggee, bool lists_vdso, struct buffer *out);

/** Where thread @tid has the thread-local variables of the module with @link_map, which is 0 for a
 *  static program. 0 if it has none yet. */
uint64_t libraries_find_thread_locals(struct debuggee *debuggee, uint32_t tid, uint64_t link_map);

/** Makes that file in the run's folder, unless it is there. Its addresses count from the start of
 *  the engine. Returns its path, which is released with free(); or NULL. */
char *routines_file_provide(struct debuggee *debuggee);

/** For a new file of that kind. False, with no file left, if it cannot be written. */
bool libraries_write_file(const char *path, struct bytes contents);
