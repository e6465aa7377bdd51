#include "capture/run/detach.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/syscall.h"

/* All that dowse opens closes on exec, and nothing that it has inherited can. Whoever is at the
 * other end of a pipe or a lock must see the program let go of it. */
static void close_inherited(void)
{
    DIR *folder = opendir("/proc/self/fd");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            close(fd);
    }
    if (folder)
        closedir(folder);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        int flags = fcntl(fd, F_GETFD);
        if (flags > 0 || (flags == 0 && fd == STDERR_FILENO))
            continue;
        int null = open("/dev/null", O_RDWR);
        if (null != fd && dup2(null, fd) >= 0)
            close(null);
    }
}

/* A service manager signals every process of a service, and the report comes after that. */
static void become_server(struct run_folder *folder, int gate)
{
    static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE};
    for (size_t i = 0; i < ARRAY_COUNT(ignored); i++)
        signal(ignored[i], SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    setsid();
    run_folder_take_over(folder);
    char byte = 0;
    if (send(gate, &byte, 1, MSG_NOSIGNAL) == 1 && TEMP_FAILURE_RETRY(read(gate, &byte, 1)) == 1)
        _exit(0);
    close(gate);
    close_inherited();
    raw_lift_descriptor_limit(); /* each process of the run takes one */
}

static bool adopts_orphans(void)
{
    int is_reaper = 0;
    return getpid() == 1 || (prctl(PR_GET_CHILD_SUBREAPER, &is_reaper) == 0 && is_reaper);
}

/* The server is the child of a go-between, which sends no signal when it ends and so is hidden from
 * a plain wait. It ends at once, unless the server would then become the program's child. */
struct error *detach_server(struct run_folder *folder, int *gate)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno("cannot start dowse beside the program");
    bool must_stay = adopts_orphans();
    long go_between = RAW_SYSCALL(clone, 0, 0, 0, 0, 0);
    if (go_between == 0) {
        close(ends[0]);
        if (must_stay)
            setsid();
        pid_t server = fork();
        if (server == 0) {
            become_server(folder, ends[1]);
            *gate = -1;
            return NULL;
        }
        if (must_stay && server > 0 && close_range(0, ~0U, 0) == 0)
            TEMP_FAILURE_RETRY(waitpid(server, NULL, 0));
        _exit(0);
    }
    close(ends[1]);
    if (go_between > 0 && !must_stay)
        TEMP_FAILURE_RETRY(waitpid((pid_t)go_between, NULL, __WCLONE));
    if (TEMP_FAILURE_RETRY(read(ends[0], &(char){0}, 1)) != 1) {
        close(ends[0]);
        return error_new("cannot start dowse beside the program: %s",
                         strerror(go_between < 0 ? (int)-go_between : EAGAIN));
    }
    *gate = ends[0];
    return NULL;
}

void detach_give_up(int gate)
{
    send(gate, "", 1, MSG_NOSIGNAL);
    close(gate);
}
