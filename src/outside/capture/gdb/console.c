#include "capture/gdb/console.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "capture/run/launch.h"

enum {
    NAP_US = 10000,
    /* After `quit`, gdb detaches and then ends by itself. */
    NAPS_BEFORE_ASKING = 30,
    NAPS_BEFORE_KILLING = 500,
};

/* What is piped to a program that is run by hand is its data, and must not be taken for commands.
 */
struct error *console_init(struct console *console)
{
    *console = (struct console){launch_find_on_path("gdb"), {-1, -1, -1}, .terminal = -1};
    if (!strchr(console->program, '/'))
        return error_new(
            "--gdb needs gdb, which is not on the PATH. Install it, or use --gdb-socket");
    if (isatty(STDIN_FILENO) || isatty(STDERR_FILENO))
        console->terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    tcgetattr(console->terminal, &console->usual_modes);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        console->streams[fd] = fcntl(console->terminal >= 0 ? console->terminal : fd,
                                     F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return NULL;
}

void console_deinit(struct console *console)
{
    free(console->program);
    for (size_t i = 0; i < ARRAY_COUNT(console->streams); i++)
        close_cleanup(&console->streams[i]);
    close_cleanup(&console->terminal);
}

/* The shell would not notice that Ctrl-Z had suspended gdb, and the terminal would be dead. */
static void set_attributes(const struct console *console, posix_spawnattr_t *attributes)
{
    sigset_t blocked, reset;
    sigemptyset(&blocked);
    if (console->hands_over) {
        sigaddset(&blocked, SIGTSTP);
        sigaddset(&blocked, SIGTTOU);
    }
    sigemptyset(&reset);
    sigaddset(&reset, SIGPIPE);
    posix_spawnattr_init(attributes);
    posix_spawnattr_setsigmask(attributes, &blocked);
    posix_spawnattr_setsigdefault(attributes, &reset);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                             (console->hands_over ? POSIX_SPAWN_SETPGROUP : 0));
}

struct error *console_start(struct console *console, const char *socket, const char *executable)
{
    AUTO(free) char *connect = memory_format("target remote %s", socket);
    /* Without a root of its own, gdb would first try to fetch each file through the socket. */
    const char *words[] = {
        "gdb", "-q", "-iex", "set sysroot", "-ex", connect, *executable == '/' ? executable : NULL,
        NULL};
    console->hands_over = tcgetpgrp(console->terminal) == getpgrp();
    posix_spawnattr_t attributes;
    set_attributes(console, &attributes);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (console->streams[fd] >= 0)
            posix_spawn_file_actions_adddup2(&actions, console->streams[fd], fd);
    /* gdb notes the terminal's modes as soon as it starts. */
    if (console->hands_over) {
        tcgetattr(console->terminal, &console->program_modes);
        tcsetattr(console->terminal, TCSANOW, &console->usual_modes);
    }
    errno = posix_spawn(&console->pid, console->program, &actions, &attributes, (char **)words,
                        environ);
    struct error *error = errno ? error_errno("cannot run %s", console->program) : NULL;
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (error)
        console->pid = 0;
    console->is_with_gdb = console->hands_over;
    if (error)
        console_give_to_program(console);
    else if (console->hands_over && tcsetpgrp(console->terminal, console->pid) == 0)
        kill(console->pid, SIGCONT);
    return error;
}

/* The user may have sent the whole run to the background, and then the terminal is the shell's.
 * gdb is continued, since a read in the background has suspended it. */
void console_give_to_gdb(struct console *console)
{
    if (!console->pid || !console->hands_over || console->is_with_gdb ||
        tcgetpgrp(console->terminal) != getpgrp())
        return;
    tcgetattr(console->terminal, &console->program_modes);
    tcsetattr(console->terminal, TCSANOW, &console->gdb_modes);
    tcsetpgrp(console->terminal, console->pid);
    kill(console->pid, SIGCONT);
    console->is_with_gdb = true;
}

void console_give_to_program(struct console *console)
{
    if (!console->is_with_gdb)
        return;
    tcgetattr(console->terminal, &console->gdb_modes);
    tcsetpgrp(console->terminal, getpgrp());
    tcsetattr(console->terminal, TCSANOW, &console->program_modes);
    console->is_with_gdb = false;
}

bool console_has_ended(struct console *console)
{
    if (console->pid && waitpid(console->pid, NULL, WNOHANG) != 0) {
        console->pid = 0;
        console_give_to_program(console);
    }
    return !console->pid;
}

void console_finish(struct console *console, bool insists)
{
    console_give_to_gdb(console);
    for (unsigned naps = 0; !console_has_ended(console); usleep(NAP_US)) {
        naps += insists || launch_is_interrupted();
        if (naps == NAPS_BEFORE_ASKING || naps == NAPS_BEFORE_KILLING)
            kill(console->pid, naps == NAPS_BEFORE_ASKING ? SIGTERM : SIGKILL);
    }
}
