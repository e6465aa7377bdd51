#include "tracker/exec.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/syscall.h"
#include "tracker/exports.h"
#include "tracker/tracker.h"

#define PRELOAD_VARIABLE "LD_PRELOAD"

typedef int exec_function(const char *, char *const *, char *const *);
typedef int spawn_function(pid_t *, const char *, const posix_spawn_file_actions_t *,
                           const posix_spawnattr_t *, char *const *, char *const *);

static exec_function *next_execve, *next_execvpe;
static spawn_function *next_posix_spawn, *next_posix_spawnp;
static int (*next_fexecve)(int, char *const *, char *const *);

/* Empty when there is no run to report to. */
static char run_setting[sizeof LEDGER_VARIABLE + LEDGER_PATH_BYTES];

void exec_find_next(void)
{
    next_execve = exports_find_next("execve").address;
    next_execvpe = exports_find_next("execvpe").address;
    next_fexecve = exports_find_next("fexecve").address;
    next_posix_spawn = exports_find_next("posix_spawn").address;
    next_posix_spawnp = exports_find_next("posix_spawnp").address;
}

/* A process leaves a notice as it calls exec, and the tracker in the new program removes it. One
 * that stays tells dowse of a program that could not be followed. */
static void set_notice(const char *program)
{
    if (!run_setting[0])
        return;
    char path[LEDGER_PATH_BYTES];
    ledger_writer_path(&tracker.ledger, LEDGER_EXEC_PREFIX, RAW_SYSCALL(getpid, 0), path);
    RAW_SYSCALL(unlink, (long)path);
    if (program)
        RAW_SYSCALL(symlink, (long)program, (long)path);
}

void exec_start(const char *folder)
{
    stpcpy(stpcpy(run_setting, LEDGER_VARIABLE "="), folder);
    set_notice(NULL);
}

struct launch {
    exec_function **exec;
    spawn_function **spawn; /* with neither, it is fexecve */
    const char *program;
    int fd;
    char *const *arguments;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int call_next(const struct launch *launch, char *const *environment)
{
    if (launch->spawn)
        return (*launch->spawn)(launch->pid, launch->program, launch->actions, launch->attributes,
                                launch->arguments, environment);
    set_notice(launch->program);
    int result = launch->exec ? (*launch->exec)(launch->program, launch->arguments, environment)
                              : next_fexecve(launch->fd, launch->arguments, environment);
    set_notice(NULL);
    return result;
}

static int launch_with(const struct launch *launch, char *const *environment)
{
    if (!run_setting[0])
        return call_next(launch, environment);
    ledger_writer_expect(&tracker.ledger, true);
    int result = call_next(launch, environment);
    if (result != 0)
        ledger_writer_expect(&tracker.ledger, false);
    return result;
}

/* The copy is on the stack: a vfork child must leave nothing in its parent's memory. */
static int launch_tracked(const struct launch *launch, char *const *environment)
{
    tracker_find_next();
    const char *own_path = exports_own_module()->l_name;
    const char *preload = tracker_getenv(environment, PRELOAD_VARIABLE);
    bool has_run = tracker_getenv(environment, LEDGER_VARIABLE) != NULL;
    if (!run_setting[0] || (has_run && preload && strstr(preload, own_path)))
        return launch_with(launch, environment);

    char preload_setting[sizeof PRELOAD_VARIABLE "=:" + strlen(own_path) +
                         (preload ? strlen(preload) : 0)];
    char *end = stpcpy(stpcpy(preload_setting, PRELOAD_VARIABLE "="), own_path);
    if (preload && *preload)
        stpcpy(stpcpy(end, ":"), preload);

    size_t count = 0;
    while (environment && environment[count])
        count++;
    char *copy[count + 3], **next = copy;
    for (size_t i = 0; i < count; i++)
        if (strncmp(environment[i], PRELOAD_VARIABLE "=", sizeof PRELOAD_VARIABLE) != 0)
            *next++ = environment[i];
    *next++ = preload_setting;
    if (!has_run)
        *next++ = run_setting;
    *next = NULL;
    return launch_with(launch, copy);
}

static int execute(exec_function **exec, const char *program, char *const *arguments,
                   char *const *environment)
{
    return launch_tracked(
        &(struct launch){.exec = exec, .program = program, .arguments = arguments}, environment);
}

static int execute_list(exec_function **exec, const char *program, const char *first, va_list rest,
                        bool has_environment)
{
    va_list counting;
    va_copy(counting, rest);
    size_t count = 1;
    for (const char *argument = first; argument; argument = va_arg(counting, const char *))
        count++;
    va_end(counting);
    char *arguments[count];
    for (size_t i = 0; i < count; i++)
        arguments[i] = i ? va_arg(rest, char *) : (char *)first;
    return execute(exec, program, arguments, has_environment ? va_arg(rest, char **) : environ);
}

EXPORTED int execve(const char *path, char *const argv[], char *const envp[])
{
    return execute(&next_execve, path, argv, envp);
}

EXPORTED int execv(const char *path, char *const argv[])
{
    return execute(&next_execve, path, argv, environ);
}

EXPORTED int execvpe(const char *file, char *const argv[], char *const envp[])
{
    return execute(&next_execvpe, file, argv, envp);
}

EXPORTED int execvp(const char *file, char *const argv[])
{
    return execute(&next_execvpe, file, argv, environ);
}

EXPORTED int fexecve(int fd, char *const argv[], char *const envp[])
{
    return launch_tracked(&(struct launch){.program = "a descriptor", .fd = fd, .arguments = argv},
                          envp);
}

#define DEFINE_EXEC_LIST(name, next, has_environment)                         \
    EXPORTED int name(const char *path, const char *arg, ...)                 \
    {                                                                         \
        va_list rest;                                                         \
        va_start(rest, arg);                                                  \
        int result = execute_list(&(next), path, arg, rest, has_environment); \
        va_end(rest);                                                         \
        return result;                                                        \
    }

#define DEFINE_SPAWN(name)                                                                         \
    EXPORTED int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,     \
                      const posix_spawnattr_t *attributes, char *const argv[], char *const envp[]) \
    {                                                                                              \
        struct launch launch = {NULL, &next_##name, path, -1, argv, pid, actions, attributes};     \
        return launch_tracked(&launch, envp);                                                      \
    }

DEFINE_EXEC_LIST(execl, next_execve, false)
DEFINE_EXEC_LIST(execle, next_execve, true)
DEFINE_EXEC_LIST(execlp, next_execvpe, false)
DEFINE_SPAWN(posix_spawn)
DEFINE_SPAWN(posix_spawnp)
