#include "capture/run/own_filter.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"

/* Those that sandboxes often leave out. None does anything if its first argument is -1. */
static const struct {
    long number;
    const char *name;
} rare_calls[] = {
    {SYS_process_vm_readv, "process_vm_readv"},
    {SYS_pidfd_open, "pidfd_open"},
    {SYS_ptrace, "ptrace"},
};

bool own_filter_exists(void)
{
    SCOPED(buffer_deinit) struct buffer status = {0};
    error_destroy(buffer_read_file(&status, "/proc/self/status"));
    return strstr(buffer_text(&status), "\nSeccomp:\t2");
}

static bool is_deadly(long number)
{
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        syscall(number, -1L, 0L, 0L, 0L, 0L, 0L);
        _exit(0);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
           WTERMSIG(status) == SIGSYS;
}

const char *own_filter_deadly_call(void)
{
    bool exists = own_filter_exists();
    for (size_t i = 0; exists && i < ARRAY_COUNT(rare_calls); i++)
        if (is_deadly(rare_calls[i].number))
            return rare_calls[i].name;
    return NULL;
}
