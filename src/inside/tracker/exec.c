#include "tracker/exec.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/syscall.h"
#include "base/text.h"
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
    int folder;
    const char *path;
    char *const *arguments, *const *environment;
    int flags;
};

static long call_kernel(const struct exec_call *call, char *const *environment)
{
    if (call->folder == AT_FDCWD && !call->flags)
        return RAW_SYSCALL(execve, (long)call->path, (long)call->arguments, (long)environment);
    return RAW_SYSCALL(execveat, call->folder, (long)call->path, (long)call->arguments,
                       (long)environment, call->flags);
}

/* Fills @room with the environment as it is, but for the two variables that bring the tracker. */
static long call_with_tracker(const struct exec_call *call, size_t count, char **room)
{
    const char *own_path = exports_own_module()->l_name;
    const char *preload = tracker_getenv(call->environment, PRELOAD_VARIABLE);
    char **next = room, *text = (char *)(room + count + 3);
    for (size_t i = 0; i < count; i++)
        if (!value_if_named(call->environment[i], PRELOAD_VARIABLE))
            *next++ = call->environment[i];
    *next++ = text;
    text = stpcpy(stpcpy(text, PRELOAD_VARIABLE "="), own_path);
    if (preload && *preload)
        text = stpcpy(stpcpy(text, ":"), preload);
    if (!tracker_getenv(call->environment, LEDGER_VARIABLE)) {
        *next++ = text + 1;
        stpcpy(stpcpy(text + 1, LEDGER_VARIABLE "="), process.ledger.folder);
    }
    *next = NULL;
    return call_kernel(call, room);
}

static long call_tracked(const struct exec_call *call)
{
    const char *own_path = exports_own_module()->l_name;
    const char *preload = tracker_getenv(call->environment, PRELOAD_VARIABLE);
    if (tracker_getenv(call->environment, LEDGER_VARIABLE) && preload && strstr(preload, own_path))
        return call_kernel(call, call->environment);
    size_t count = 0;
    while (call->environment && call->environment[count])
        count++;
    size_t bytes = (count + 3) * sizeof(char *) + sizeof PRELOAD_VARIABLE "=:" + strlen(own_path) +
                   (preload ? strlen(preload) : 0) + sizeof LEDGER_VARIABLE + LEDGER_PATH_BYTES;
    if (bytes <= STACK_ROOM_BYTES)
        return call_with_tracker(call, count, __builtin_alloca(bytes));
    long room =
        RAW_SYSCALL(mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room < 0)
        return room;
    long result = call_with_tracker(call, count, (char **)room);
    RAW_SYSCALL(munmap, room, bytes);
    return result;
}

/* A search along the PATH tries many files that are not there. */
static bool is_hopeless(const struct exec_call *call)
{
    long result = RAW_SYSCALL(faccessat, call->folder, (long)call->path, F_OK);
    return result == -EFAULT || (result == -ENOENT && *call->path);
}

int exec_at(int folder, const char *path, char *const *arguments, char *const *environment,
            int flags)
{
    struct exec_call call = {folder, path, arguments, environment, flags};
    if (!process.ledger.control || !ledger_is_served(process.ledger.control) ||
        is_hopeless(&call)) {
        errno = (int)-call_kernel(&call, environment);
        return -1;
    }
    process_announce_exec(folder, path);
    errno = (int)-call_tracked(&call);
    process_announce_exec(folder, NULL);
    return -1;
}

static int exec_by_path(const char *path, char *const *arguments, char *const *environment)
{
    return exec_at(AT_FDCWD, path, arguments, environment, 0);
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
    patches_replace(exports_libc(), "execve", exec_by_path);
    patches_replace(exports_libc(), "execveat", exec_at);
    patches_replace(exports_libc(), "fexecve", exec_by_descriptor);
}
