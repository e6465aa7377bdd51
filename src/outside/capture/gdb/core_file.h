/* The core file of --stop-on-error. It has the program's own registers in every thread, leaves out
 * the shadow and the mirror, and has the ledger in a note for `dowse snapshot`. */
#pragma once

#include "capture/gdb/debuggee.h"
#include "capture/run/watched.h"

/** For LETTER_CORE, with the address of the request. Writes the file where the kernel would, and
 *  returns the sentences that say so, or why there is none. The caller frees them. */
char *core_file_write(const struct watched *watched, uint64_t request_address);

/** The memory that a core would hold, in the form of /proc/PID/smaps. gdb's `gcore` copies all that
 *  this file lists, and the real one has terabytes. Empty if the process cannot be read. */
struct buffer core_file_smaps(struct debuggee *debuggee);

/** The path that the kernel's pattern gives the core of this process, or core.PID in its folder if
 *  that is no file that may be replaced. The caller frees it. */
char *core_file_choose_path(const struct watched *watched, uint32_t tid, uint32_t signal);
