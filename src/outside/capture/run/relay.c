#include "capture/run/relay.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/files.h"

#define RELAY_NAME "signal-relay"

enum {
    /* A service manager signals the processes one after another. */
    PATIENCE_NS = 20 * 1000 * 1000
};

/* Or `pkill dowse` would seem to be meant for all. */
static void change_name(void)
{
    SCOPED(buffer_deinit) struct buffer command = files_text("/proc/self/cmdline");
    if (command.count)
        strncpy(program_invocation_name, RELAY_NAME, command.count - 1);
    prctl(PR_SET_NAME, RELAY_NAME);
}

static _Noreturn void serve(int fd, pid_t program)
{
    dup2(fd, STDIN_FILENO);
    closefrom(STDOUT_FILENO);
    change_name();
    int pidfd = pidfd_open(program, 0);
    for (unsigned char signal; read(STDIN_FILENO, &signal, 1) == 1;) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, signal);
        bool was_for_all = sigtimedwait(&one, NULL, &(struct timespec){0, PATIENCE_NS}) > 0;
        if (!was_for_all || getpgid(program) != getpgrp())
            pidfd_send_signal(pidfd, signal, NULL, 0);
    }
    _exit(0);
}

struct relay relay_start(pid_t program)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return (struct relay){-1, -1};
    pid_t pid = fork();
    if (pid == 0)
        serve(ends[1], program);
    close(ends[1]);
    return (struct relay){pid, ends[0]};
}

void relay_pass(const struct relay *relay, pid_t program, int signal)
{
    unsigned char byte = signal;
    if (send(relay->fd, &byte, 1, MSG_NOSIGNAL | MSG_DONTWAIT) != 1)
        kill(program, signal);
}

void relay_stop(struct relay *relay)
{
    close_cleanup(&relay->fd);
    if (relay->pid > 0 && kill(relay->pid, SIGKILL) == 0)
        waitpid(relay->pid, NULL, 0);
    *relay = (struct relay){-1, -1};
}
