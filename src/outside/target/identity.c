#include "target/identity.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

long identity_status_number(pid_t tid, const char *label, long otherwise)
{
    SCOPED(buffer_deinit) struct buffer status = files_text("/proc/%d/status", tid);
    AUTO(free) char *start = memory_format("\n%s:", label);
    const char *line = strstr(status.items, start);
    if (!line)
        return otherwise;
    const char *number = strchrnul(line + 1, '\n');
    while (isdigit((unsigned char)number[-1]))
        number--;
    return atol(number);
}

pid_t identity_own_pid(pid_t tid)
{
    return (pid_t)identity_status_number(tid, "NSpid", tid);
}

pid_t identity_live_thread(pid_t pid)
{
    AUTO(free) char *pattern = memory_format("/proc/%d/task/*", pid);
    SCOPED(globfree) glob_t tasks = {0};
    glob(pattern, GLOB_NOSORT, NULL, &tasks);
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        AUTO(free) char *link = memory_format("%s/exe", tasks.gl_pathv[i]);
        char letter;
        if (readlink(link, &letter, 1) >= 0 || errno == EACCES)
            return atoi(basename(tasks.gl_pathv[i]));
    }
    return 0;
}

bool identity_has_shadow_stack(pid_t tid)
{
    SCOPED(buffer_deinit) struct buffer status = files_text("/proc/%d/status", tid);
    return strstr(status.items, "\nx86_Thread_features:\tshstk");
}

static bool runs_own_file(pid_t tid)
{
    AUTO(free) char *link = memory_format("/proc/%d/exe", tid);
    struct stat own, other;
    return stat("/proc/self/exe", &own) == 0 && stat(link, &other) == 0 &&
           own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

/* The file of another user's process cannot be seen, but its name can. */
bool identity_is_other_dowse(pid_t tid)
{
    AUTO(free) char *own_thread = memory_format("/proc/self/task/%d", tid);
    SCOPED(buffer_deinit) struct buffer status = files_text("/proc/%d/status", tid);
    if (access(own_thread, F_OK) == 0 || strcasestr(status.items, "\nState:\tT"))
        return false;
    return starts_with_any(status.items, WORDS("Name:\tdowse\n", "Name:\tdowse-valgrind\n")) ||
           runs_own_file(tid);
}
