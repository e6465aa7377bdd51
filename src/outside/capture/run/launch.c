#include "capture/run/launch.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/syscall.h"
#include "capture/run/detach.h"
#include "capture/run/relay.h"

/* Signal handlers have no other context. */
static struct run_folder *bell_folder;
static volatile pid_t child;
static struct relay relay;
static volatile sig_atomic_t is_interrupted;
static _Atomic unsigned interrupts;
static struct sigaction found_actions[NSIG];

struct error *launch_find_own_file(const char *name, char **out)
{
    AUTO(free) char *folder = realpath("/proc/self/exe", NULL);
    if (!folder)
        return error_errno("/proc/self/exe");
    *strrchr(folder, '/') = '\0';
    AUTO(free) char *beside = memory_format("%s/%s", folder, name);
    AUTO(free) char *installed = memory_format("%s/../lib/dowse/%s", folder, name);
    if ((*out = realpath(beside, NULL)) || (*out = realpath(installed, NULL)))
        return NULL;
    return error_new("this installation lacks %s: it is neither in %s nor in %s/../lib/dowse", name,
                     folder, folder);
}

char *launch_find_on_path(const char *name)
{
    const char *folders = getenv("PATH");
    AUTO(free) char *list = memory_string(folders ? folders : "/bin:/usr/bin");
    for (char *rest = list, *folder; !strchr(name, '/') && (folder = strsep(&rest, ":"));) {
        AUTO(free) char *path = memory_format("%s/%s", *folder ? folder : ".", name);
        if (access(path, X_OK) == 0)
            return TAKE(path);
    }
    return memory_string(name);
}

static bool is_passed_on(int signal)
{
    return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM ||
           signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGALRM || signal == SIGWINCH ||
           signal == SIGPWR || signal == SIGCONT || signal == SIGABRT || signal >= SIGRTMIN;
}

static void on_signal(int signal)
{
    int saved_errno = errno;
    interrupts += signal == SIGINT;
    if (signal != SIGCHLD && child)
        relay_pass(&relay, child, signal);
    if (!child && (signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT))
        is_interrupted = true;
    if (bell_folder)
        run_folder_ring(bell_folder);
    errno = saved_errno;
}

static void catch_signals(void)
{
    const struct sigaction ours = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    for (int signal = 1; signal < NSIG; signal++)
        if (signal == SIGCHLD || is_passed_on(signal))
            sigaction(signal, &ours, &found_actions[signal]);
}

void launch_finish(void)
{
    for (int signal = 1; signal < NSIG; signal++)
        if (signal == SIGCHLD || is_passed_on(signal))
            sigaction(signal, &found_actions[signal], NULL);
}

/* The loader splits its list at spaces and colons, so such a path goes by a link. */
char *launch_preload_path(const char *library, const struct run_folder *folder)
{
    AUTO(free) char *link = memory_format("%s%s", folder->path, strrchr(library, '/'));
    return strpbrk(library, " :") && symlink(library, link) == 0 ? TAKE(link)
                                                                 : memory_string(library);
}

static char *preload_list(const char *preload)
{
    const char *others = getenv("LD_PRELOAD");
    return others && *others ? memory_format("%s:%s", preload, others) : memory_string(preload);
}

/* Returns the error number, if it returns. */
static int execute(char *const *command, const struct launch_options *how)
{
    struct rlimit stack;
    if (how->stack_bytes && getrlimit(RLIMIT_STACK, &stack) == 0) {
        stack.rlim_cur = how->stack_bytes;
        setrlimit(RLIMIT_STACK, &stack);
    }
    if (how->preload) {
        setenv(LEDGER_VARIABLE, how->folder->path, true);
        setenv("LD_PRELOAD", preload_list(how->preload), true);
    }
    execvpe(command[0], command, how->environment ? how->environment : environ);
    return errno;
}

/* Waits on @failure_fd for the relay to exist, or a signal to the group would come twice. */
static _Noreturn void become_program(char *const *command, const struct launch_options *how,
                                     const sigset_t *mask, int failure_fd)
{
    (void)!read(failure_fd, &(char){0}, 1);
    launch_finish();
    sigprocmask(SIG_SETMASK, mask, NULL);
    int code = execute(command, how);
    _exit(write(failure_fd, &code, sizeof code) < 0 ? 126 : 127);
}

static struct error *launch_in_place(char *const *command, const struct launch_options *how)
{
    int gate;
    struct error *error = detach_server(how->folder, &gate);
    if (error || gate < 0)
        return error;
    int code = execute(command, how);
    detach_give_up(gate);
    errno = code;
    return error_errno("cannot run %s", command[0]);
}

struct error *launch_program(char *const *command, struct launch_options how, pid_t *out)
{
    if (how.is_in_place) {
        *out = getpid();
        return launch_in_place(command, &how);
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_new("cannot start %s: %s", command[0], strerror(errno));
    AUTO(close) int failure_fd = ends[0];
    sigset_t all, found_mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &found_mask);
    bell_folder = how.folder;
    catch_signals();
    pid_t pid = fork();
    if (pid == 0) {
        close(failure_fd);
        become_program(command, &how, &found_mask, ends[1]);
    }
    int code = errno;
    close(ends[1]);
    if (pid > 0)
        relay = relay_start(pid);
    shutdown(failure_fd, SHUT_WR);
    bool has_failed = pid < 0 || read(failure_fd, &code, sizeof code) == sizeof code;
    child = has_failed ? 0 : pid;
    sigemptyset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (has_failed) {
        launch_finish();
        if (pid > 0) {
            relay_stop(&relay);
            waitpid(pid, NULL, 0);
        }
        errno = code;
        return error_errno("cannot run %s", command[0]);
    }
    raw_lift_descriptor_limit(); /* each process of the run takes one */
    signal(SIGPIPE, SIG_IGN);    /* nobody need read the summary */
    *out = pid;
    return NULL;
}

bool launch_reap(int *status)
{
    siginfo_t info = {0};
    if (waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || !info.si_pid)
        return false;
    child = 0; /* before its number can be another's */
    relay_stop(&relay);
    return waitpid(info.si_pid, status, 0) > 0;
}

bool launch_is_interrupted(void)
{
    return is_interrupted;
}

unsigned launch_interrupts(void)
{
    return interrupts;
}
