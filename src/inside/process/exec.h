/* What the next program of a watched process needs in order to be watched too, though the process
 * may have changed its user or its root folder. Safe in the child of a vfork. */
#pragma once

#include "base/message.h"

struct process_exec {
    struct message setting;  /* for DOWSE_RUN */
    struct message own_file; /* the tracker or the engine, where the next program can read it */
    bool is_in_kit;          /* that is a copy, in the folder that control.h describes */
    long control_fd;         /* that the next program inherits, or -1 */
};

/** Tells dowse of an exec of @path, as execveat takes it, and fills in @out. False if the program
 *  is not to be watched, or cannot be. If dowse's own file @has_libraries,
 *  another root folder needs a kit even where that file is in sight. */
bool process_exec_begin(struct process_exec *out, int folder, const char *path, bool has_libraries,
                        bool has_skipped_argument);

/** Whether the user has left out the programs that have such an argument. */
bool process_exec_skips_argument(const char *argument);

/** Whether there is any such argument. */
bool process_exec_minds_arguments(void);

/** After process_exec_begin, whatever that returned, if the exec has failed. */
void process_exec_fail(const struct process_exec *exec);

/** What the kernel will tell a program that it was run as. */
struct message process_exec_name(int folder, const char *path);

/** Of the name that a program was run as. Never 0. */
uint32_t process_exec_hash(const char *name);
