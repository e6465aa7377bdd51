/* Follows the process into the programs that it starts, also when it gives them an environment
 * without the tracker. Every way of starting one through libc, such as execlp, posix_spawn, system
 * or pidfd_spawn, ends in one of three functions, which this replaces. */
#pragma once

void exec_start(void);

/** As execveat. Safe in the child of a vfork. */
int exec_at(int folder, const char *path, char *const *arguments, char *const *environment,
            int flags);

/** The same for execve. */
int exec_by_path(const char *path, char *const *arguments, char *const *environment);
