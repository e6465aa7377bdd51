/* An exec of a program that the tracker cannot be loaded into: a static one, or one that uses musl.
 * The engine takes over. Safe in the child of a vfork. */
#pragma once

#include "base/linkage.h"
#include "process/exec.h"

/** Of the program at @path, as execveat takes it, or of the interpreter of that script. It is
 *  LINKAGE_OTHER for one that the process may not run, or that would change its privileges. */
enum linkage engine_exec_linkage(int folder, const char *path, int flags);

struct engine_exec {
    int folder;
    const char *path;
    char *const *arguments;
    char *const *environment; /* without the tracker's variables */
};

/** Whether the engine is where the next program could be given to it. */
bool engine_exec_is_possible(const struct process_exec *next);

/** How many words engine_exec_run needs. */
size_t engine_exec_words(char *const *arguments, size_t variable_count);

/** Returns minus the error number, if it returns. */
long engine_exec_run(const struct engine_exec *exec, const struct process_exec *next,
                     const char **room);
