/* Starts the program as dowse's child, so that it finds all as it would alone, and passes on the
 * signals that were meant for it. One program at a time. */
#pragma once

#include <sys/types.h>

#include "capture/run/run_folder.h"

/** The path of one of dowse's own files, such as the tracker, which lies beside the executable or
 *  in its ../lib/dowse. The caller frees it. */
struct error *launch_find_own_file(const char *name, char **out);

/** The first program on the PATH that is called @name, or else @name. The caller frees it. */
char *launch_find_on_path(const char *name);

/** Runs @command with the library @preload and with @folder to report to. With no library it is an
 *  engine_command, and gets an empty environment. The
 *  folder's doorbell rings when the child ends. Both may be NULL. The error's code is that of a
 * failed exec. */
struct error *launch_program(char *const *command, const char *preload, struct run_folder *folder,
                             pid_t *out);

/** Whether the child has ended. Then *@status is its wait status, and no signal is passed on. */
bool launch_reap(int *status);

/** Whether a signal has asked dowse to stop since the child was reaped. */
bool launch_is_interrupted(void);

/** Puts every signal back as dowse found it. */
void launch_finish(void);
