#include "tracker/exec.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/syscall.h"
#include "base/text.h"
#include "ledger/writer/footprint.h"
#include "process/exec.h"
#include "tracker/engine_exec.h"
#include "tracker/exports.h"
#include "tracker/patches.h"
#include "tracker/tracker.h"

#define PRELOAD_VARIABLE "LD_PRELOAD"

enum {
    /* The child of posix_spawn has a small stack. More is mapped, and stays behind in the parent
     * of a vfork. */
    STACK_ROOM_BYTES = 8192
};

struct exec_call {
    long number;
    int folder;
    const char *path;
    char *const *arguments, *const *environment;
    int flags;
};

/* The call is the program's, so its seccomp filters have their say. */
static long call_kernel(const struct exec_call *call, char *const *environment)
{
    const long arguments[7] = {call->folder, (long)call->path, (long)call->arguments,
                               (long)environment, call->flags};
    return raw_syscall6(call->number, call->number == SYS_execve ? arguments + 1 : arguments);
}

static long call_for(enum footprint_heir heir, const struct exec_call *call,
                     char *const *environment)
{
    footprint_hand_on(heir, call->folder, call->path);
    long result = call_kernel(call, environment);
    footprint_resume();
    return result;
}

/* Copies @list, without the tracker that this process has, which the next may not be able to read.
 */
static char *add_other_libraries(char *end, const char *list)
{
    const char *own = exports_own_module()->l_name;
    for (size_t length; list && *list; list += length + strspn(list + length, " :")) {
        length = strcspn(list, " :");
        if (length && (length != strlen(own) || memcmp(list, own, length) != 0))
            end = mempcpy(stpcpy(end, ":"), list, length);
    }
    *end = '\0';
    return end;
}

/* Copies the environment, but for the two variables that bring the tracker. */
static char **add_other_variables(char **entry, const struct exec_call *call, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!value_if_named(call->environment[i], PRELOAD_VARIABLE) &&
            !value_if_named(call->environment[i], LEDGER_VARIABLE))
            *entry++ = call->environment[i];
    return entry;
}

/* Makes the call with an environment of its own, which it puts together in @room. That has three
 * words more than the @count of variables, then any words for the engine, and then the texts. */
typedef long call_with_room(const struct exec_call *call, const struct process_exec *next,
                            size_t count, char **room);

static long call_with_tracker(const struct exec_call *call, const struct process_exec *next,
                              size_t count, char **room)
{
    char **entry = add_other_variables(room, call, count), *text = (char *)(room + count + 3);
    *entry++ = text;
    text = stpcpy(stpcpy(text, LEDGER_VARIABLE "="), next->setting.text) + 1;
    *entry++ = text;
    add_other_libraries(stpcpy(stpcpy(text, PRELOAD_VARIABLE "="), next->own_file.text),
                        tracker_getenv(call->environment, PRELOAD_VARIABLE));
    *entry = NULL;
    return call_for(HEIR_TRACKER, call, room);
}

/* musl's loader would refuse to start with the tracker in its list. */
static long call_without_tracker(const struct exec_call *call, const struct process_exec *next,
                                 size_t count, char **room)
{
    char **entry = add_other_variables(room, call, count), **words = room + count + 3;
    char *text = (char *)(words + engine_exec_words(call->arguments, count));
    char *list = stpcpy(text, PRELOAD_VARIABLE);
    if (add_other_libraries(list, tracker_getenv(call->environment, PRELOAD_VARIABLE)) > list) {
        *list = '=';
        *entry++ = text;
    }
    *entry = NULL;
    if (!next->own_file.length || !engine_exec_is_possible(next))
        return call_for(HEIR_UNWATCHED, call, room);
    return engine_exec_run(&(struct engine_exec){call->folder, call->path, call->arguments, room},
                           next, (const char **)words);
}

static long call_changed(call_with_room *make_call, const struct exec_call *call,
                         const struct process_exec *next)
{
    const char *preload = tracker_getenv(call->environment, PRELOAD_VARIABLE);
    size_t count = 0;
    while (call->environment && call->environment[count])
        count++;
    size_t more_words =
        make_call == call_with_tracker ? 0 : engine_exec_words(call->arguments, count);
    size_t bytes = (count + 3 + more_words) * sizeof(char *) + sizeof LEDGER_VARIABLE "=" +
                   next->setting.length + sizeof PRELOAD_VARIABLE "=:" + next->own_file.length +
                   (preload ? strlen(preload) : 0);
    if (bytes <= STACK_ROOM_BYTES)
        return make_call(call, next, count, __builtin_alloca(bytes));
    long room = footprint_call(SYS_mmap, (const long[6]){0, bytes, PROT_READ | PROT_WRITE,
                                                         MAP_PRIVATE | MAP_ANONYMOUS, -1});
    if (room < 0)
        return room;
    long result = make_call(call, next, count, (char **)room);
    RAW_SYSCALL(munmap, room, bytes);
    return result;
}

static enum obstacle obstacle_in(const char *setting)
{
    if (setting && !ends_with(setting, process.ledger.folder))
        return OBSTACLE_OTHER_RUN;
    if (RAW_SYSCALL(getuid, 0) != RAW_SYSCALL(geteuid, 0) ||
        RAW_SYSCALL(getgid, 0) != RAW_SYSCALL(getegid, 0))
        return OBSTACLE_TWO_USERS;
    return OBSTACLE_NONE;
}

static long call_tracked(const struct exec_call *call, const struct process_exec *next,
                         bool needs_engine)
{
    const char *preload = tracker_getenv(call->environment, PRELOAD_VARIABLE);
    const char *setting = tracker_getenv(call->environment, LEDGER_VARIABLE);
    enum obstacle obstacle = obstacle_in(setting);
    if (obstacle)
        letters_send(&process.ledger, LETTER_OBSTACLE, letter_obstacle(obstacle, 0), NULL);
    if (!obstacle && needs_engine)
        return call_changed(call_without_tracker, call, next);
    if (obstacle || (setting && strcmp(setting, next->setting.text) == 0 && preload &&
                     !next->is_in_kit && strstr(preload, next->own_file.text)))
        return call_for(obstacle ? HEIR_UNWATCHED : HEIR_TRACKER, call, call->environment);
    return call_changed(call_with_tracker, call, next);
}

/* A search along the PATH tries many files that are not there. */
static bool is_hopeless(const struct exec_call *call)
{
    long result = RAW_SYSCALL(faccessat, call->folder, (long)call->path, F_OK);
    return result == -EFAULT || (result == -ENOENT && *call->path);
}

static bool has_skipped_argument(char *const *arguments)
{
    for (; process_exec_minds_arguments() && arguments && *arguments; arguments++)
        if (process_exec_skips_argument(*arguments))
            return true;
    return false;
}

static int execute(struct exec_call call)
{
    if (is_hopeless(&call))
        return (int)tracker_libc_result(call_kernel(&call, call.environment));
    struct process_exec next;
    enum linkage linkage = engine_exec_linkage(call.folder, call.path, call.flags);
    long result;
    if (process_exec_begin(&next, call.folder, call.path, false,
                           has_skipped_argument(call.arguments)))
        result = call_tracked(&call, &next, linkage_needs_engine(linkage));
    else if (linkage == LINKAGE_MUSL)
        result = call_changed(call_without_tracker, &call, &(struct process_exec){0});
    else
        result = call_for(HEIR_UNWATCHED, &call, call.environment);
    process_exec_fail(&next);
    return (int)tracker_libc_result(result);
}

int exec_at(int folder, const char *path, char *const *arguments, char *const *environment,
            int flags)
{
    return execute((struct exec_call){SYS_execveat, folder, path, arguments, environment, flags});
}

int exec_by_path(const char *path, char *const *arguments, char *const *environment)
{
    return execute((struct exec_call){SYS_execve, AT_FDCWD, path, arguments, environment, 0});
}

static int exec_by_descriptor(int fd, char *const *arguments, char *const *environment)
{
    if (fd >= 0 && arguments && environment)
        return exec_at(fd, "", arguments, environment, AT_EMPTY_PATH);
    errno = EINVAL;
    return -1;
}

void exec_start(void)
{
    if (!patches_replace(exports_libc(), "execve", exec_by_path) ||
        !patches_replace(exports_libc(), "execveat", exec_at) ||
        !patches_replace(exports_libc(), "fexecve", exec_by_descriptor))
        process_note_unchecked("the programs that it starts",
                               "the system does not let the tracker change the C library's code");
}
