#include "capture/run/keepers.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEPER_NAME "file-keeper"

static bool is_same(struct ledger_file a, struct ledger_file b)
{
    return a.device == b.device && a.inode == b.inode;
}

static int open_if_same(const char *path, struct ledger_file file)
{
    int fd = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (fstat(fd, &status) != 0 ||
        !is_same(file, (struct ledger_file){status.st_dev, status.st_ino}))
        close_cleanup(&fd);
    return fd;
}

void keepers_add(struct keeper_vector *keepers, const struct watched *watched, uint32_t fd)
{
    struct keeper fresh = {.file = watched->ledger->header->executable_file};
    VECTOR_EACH (keeper, keepers)
        if (is_same(keeper->file, fresh.file))
            return;
    AUTO(free) char *link = memory_format("/proc/%d/fd/%u", watched->pid, fd);
    fresh.fd = open_if_same(link, fresh.file);
    if (fresh.fd < 0) /* A process of another user, or in another PID namespace, hides that link. */
        fresh.fd = open_if_same(watched->executable->path, fresh.file);
    if (fresh.fd >= 0)
        keeper_vector_push(keepers, fresh);
}

/* A tracee stops at the SIGTRAP that follows its exec. Since the path ends in a number, so does the
 * keeper's name, and pkill does not take it for the program. */
static _Noreturn void become_keeper(const char *path, pid_t parent)
{
    sigset_t mask;
    sigfillset(&mask);
    sigdelset(&mask, SIGTRAP);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    setsid();
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        close_range(0, ~0U, CLOSE_RANGE_CLOEXEC) == 0 && ptrace(PTRACE_TRACEME, 0, 0, 0) == 0)
        execve(path, (char *[]){KEEPER_NAME, NULL}, (char *[]){NULL});
    _exit(1);
}

static void stop(struct keeper *keeper)
{
    int status = 0;
    if (keeper->pid > 0 && kill(keeper->pid, SIGKILL) == 0)
        while (TEMP_FAILURE_RETRY(waitpid(keeper->pid, &status, 0)) > 0 && WIFSTOPPED(status))
            ;
    keeper->pid = 0;
}

/* A fork would take time in proportion to dowse's memory. */
static pid_t spawn(const char *path)
{
    sigset_t all, mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &mask);
    pid_t parent = getpid();
    pid_t pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (pid == 0)
        become_keeper(path, parent); // NOLINT(clang-analyzer-unix.Vfork)
    sigprocmask(SIG_SETMASK, &mask, NULL);
    return pid;
}

static void start(struct keeper *keeper)
{
    AUTO(free) char *path = memory_format("/proc/self/fd/%d", keeper->fd);
    keeper->pid = spawn(path);
    siginfo_t state;
    if (keeper->pid > 0 &&
        TEMP_FAILURE_RETRY(waitid(P_PID, keeper->pid, &state, WSTOPPED | WEXITED | WNOWAIT)) == 0 &&
        ptrace(PTRACE_SETOPTIONS, keeper->pid, 0, PTRACE_O_EXITKILL) == 0)
        return;
    stop(keeper);
    keeper->pid = -1;
}

/* An exec that has begun is taken to succeed. */
static bool is_running(const struct watched *watched, const struct stray_vector *strays)
{
    const struct stray *next = strays_find(strays, watched->pid);
    return !watched->is_gone && !watched->has_died && !watched->ledger->header->has_ended &&
           !(next && next->exec_hash);
}

/* Returns whether the file belongs to any of the processes, running or not. */
static bool settle(struct keeper *keeper, const struct watched_vector *processes,
                   const struct stray_vector *strays)
{
    bool is_known = false, is_needed = false;
    VECTOR_EACH (watched, processes) {
        if (!*watched || !is_same((*watched)->ledger->header->executable_file, keeper->file))
            continue;
        is_known = true;
        is_needed = is_needed || is_running(*watched, strays);
        if (is_needed && !keeper->pid)
            start(keeper);
        (*watched)->ledger->header->keeper_pid = keeper->pid;
    }
    if (!is_needed)
        stop(keeper);
    return is_known;
}

void keepers_settle(struct keeper_vector *keepers, const struct watched_vector *processes,
                    const struct stray_vector *strays, bool expects_child)
{
    for (size_t i = keepers->count; i-- > 0;) {
        if (!settle(&keepers->items[i], processes, strays) && !expects_child) {
            close(keepers->items[i].fd);
            keepers->items[i] = keepers->items[--keepers->count];
        }
    }
}

void keepers_disown(struct keeper_vector *keepers)
{
    VECTOR_EACH (keeper, keepers)
        keeper->pid = 0;
}

void keepers_deinit(struct keeper_vector *keepers)
{
    VECTOR_EACH (keeper, keepers) {
        stop(keeper);
        close(keeper->fd);
    }
    keeper_vector_deinit(keepers);
}
