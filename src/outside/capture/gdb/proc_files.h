/* The packets vFile, for a few files of the process in /proc. gdb needs its `maps` to find the
 * vDSO, and reads every other file by itself. */
#pragma once

#include "base/buffer.h"
#include "capture/gdb/debuggee.h"

/** Zeroed at first. One file is open at a time. */
struct proc_files {
    struct buffer contents;
    bool is_declined; /* gdb was told that no files are served, and so asks for none again */
    bool is_served;
};

/** Reads what follows "vFile:", and appends the reply. */
void proc_files_answer(struct proc_files *files, struct debuggee *debuggee, struct cursor *in,
                       struct buffer *reply);
