/* Starts the program so that it finds all as it would alone: in dowse's place, or as dowse's child,
 * to which it passes on the signals that were meant for it. One program at a time. */
#pragma once

#include <sys/types.h>

#include "capture/run/run_folder.h"

/** The path of one of dowse's own files, such as the tracker, which lies beside the executable or
 *  in its ../lib/dowse. The caller frees it. */
struct error *launch_find_own_file(const char *name, char **out);

/** The first program on the PATH that is called @name, or else @name. The caller frees it. */
char *launch_find_on_path(const char *name);

/** A path of @library that LD_PRELOAD can hold. The caller frees it. */
char *launch_preload_path(const char *library, const struct run_folder *folder);

/** With none of these, the program runs as it would alone. */
struct launch_options {
    struct run_folder *folder; /* whose doorbell rings when the child ends */
    const char *preload;       /* a library, which is told to report to that folder */
    char *const *environment;  /* in place of dowse's own, for an engine_command */
    bool is_in_place; /* dowse itself becomes the program, and launch_program returns in a copy */
    uint64_t stack_bytes; /* the limit for its first thread, or 0 to leave that as it is */
};

/** The error's code is that of a failed exec. */
struct error *launch_program(char *const *command, struct launch_options how, pid_t *out);

/** Whether the child has ended. Then *@status is its wait status, and no signal is passed on. */
bool launch_reap(int *status);

/** Whether a signal has asked dowse to stop since the child was reaped. */
bool launch_is_interrupted(void);

/** How often dowse has had SIGINT. */
unsigned launch_interrupts(void);

/** Puts every signal back as dowse found it. */
void launch_finish(void);
