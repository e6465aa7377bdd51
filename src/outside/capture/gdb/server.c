#include "capture/gdb/server.h"

#include <linux/futex.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/syscall.h"
#include "capture/gdb/console.h"
#include "capture/gdb/listener.h"
#include "capture/gdb/remote.h"
#include "capture/run/launch.h"

enum {
    NAP_MS = 50,
    /* A program that has not come back to the desk by then runs without the engine. */
    EXEC_PATIENCE_US = 5000000,
    /* One that has not stopped for Ctrl-C by then ignores it, and is interrupted from here. */
    CONTROL_C_PATIENCE_US = 200000,
};

struct gdb_server {
    struct gdb_setting setting;
    struct debug_desk *desk;
    char *socket;
    struct console console;
    pthread_t thread;
    bool is_started;
    atomic_bool is_retiring, is_done;
};

/** How a process parts from gdb. */
enum parting {
    PARTING_NOT_YET,
    PARTING_ENDED,    /* or it has become a program that dowse does not follow */
    PARTING_DETACHED, /* and so no process stops again */
    PARTING_LOST,     /* the same, but what gdb has left half done is undone */
};

struct gdb_session {
    struct gdb_server *server;
    struct debuggee debuggee;
    struct remote remote;
    int connection;
    unsigned control_c_count;
    uint64_t control_c_us, executing_us; /* since when it has been so, or 0 */
};

PRINTF_LIKE(2, 3) static void notify(const struct gdb_server *server, const char *format, ...)
{
    AUTO(free) char *sentence = FORMAT_ARGUMENTS(format);
    server->setting.on_notice(server->setting.context, sentence);
}

static void wake_all(_Atomic uint32_t *word)
{
    RAW_SYSCALL(futex, (long)word, FUTEX_WAKE, INT32_MAX);
}

static bool has_desk(const struct debuggee *debuggee)
{
    return debuggee->desk->owner == (uint32_t)debuggee->pid && !debuggee_is_gone(debuggee);
}

static void say_how_to_connect(const struct gdb_session *session, const char *executable)
{
    SCOPED(buffer_deinit) struct buffer command = {0};
    AUTO(free) char *connect = memory_format("target remote %s", session->server->socket);
    text_append_quoted(&command, executable);
    buffer_format(&command, " -iex 'set sysroot' -ex ");
    text_append_quoted(&command, connect);
    notify(session->server, "Process %d has stopped, and waits for gdb. To connect, run:\n  gdb %s",
           session->debuggee.pid, buffer_text(&command));
}

static struct error *call_gdb(struct gdb_session *session)
{
    struct gdb_server *server = session->server;
    AUTO(free) char *executable = debuggee_executable(&session->debuggee);
    if (!server->setting.wish->starts_gdb) {
        say_how_to_connect(session, executable);
        return NULL;
    }
    notify(server, "The program has stopped for gdb. 'continue' goes on to the next error,\n"
                   "  'quit' goes on without gdb, and 'monitor help' lists what dowse can tell.");
    return console_start(&server->console, server->socket, executable);
}

static enum parting await_gdb(struct gdb_session *session)
{
    struct gdb_server *server = session->server;
    AUTO(close) int listener = -1;
    AUTO(error_destroy) struct error *error = listener_open(server->socket, &listener);
    error = error ?: call_gdb(session);
    while (!error && session->connection < 0 && has_desk(&session->debuggee) &&
           !(server->setting.wish->starts_gdb && console_has_ended(&server->console)))
        session->connection = listener_accept(listener);
    if (listener >= 0)
        unlink(server->socket);
    if (error)
        notify(server, "%s", error->message);
    server->desk->is_connected = session->connection >= 0;
    if (session->connection >= 0)
        return PARTING_NOT_YET;
    return debuggee_is_gone(&session->debuggee) ? PARTING_ENDED : PARTING_LOST;
}

/* A failure shows at the next read. */
static void flush(struct gdb_session *session)
{
    struct buffer *output = &session->remote.output;
    for (size_t done = 0; done < output->count;) {
        ssize_t count =
            send(session->connection, output->items + done, output->count - done, MSG_NOSIGNAL);
        if (count <= 0)
            break;
        done += count;
    }
    output->count = 0;
}

/* False if gdb is gone. */
static bool receive(struct gdb_session *session, int wait_ms)
{
    struct buffer *input = &session->remote.input;
    if (poll(&(struct pollfd){.fd = session->connection, .events = POLLIN}, 1, wait_ms) <= 0)
        return !session->server->setting.wish->starts_gdb ||
               !console_has_ended(&session->server->console);
    buffer_reserve(input, PAGE_BYTES);
    ssize_t count = read(session->connection, input->items + input->count, PAGE_BYTES);
    input->count += count > 0 ? count : 0;
    return count > 0;
}

/* gdb has a terminal of its own if the user started it, and then the report is not in sight. */
static void tell_stop(struct gdb_session *session)
{
    struct remote *remote = &session->remote;
    const struct debug_stop *stop = &session->debuggee.stop;
    console_give_to_gdb(&session->server->console);
    if (stop->error || stop->cause == DEBUG_EXEC)
        remote->monitor.last_error = stop->error;
    if (stop->error && !session->server->setting.wish->starts_gdb) {
        SCOPED(buffer_deinit) struct buffer report = {0};
        monitor_show_error(&remote->monitor, &report);
        remote_print(remote, (struct bytes){(uint8_t *)report.items, report.count});
    }
    remote_tell_stop(remote);
}

static void tell_ending(struct gdb_session *session)
{
    static const char unfollowed[] = "dowse: The process has become a program that dowse does not "
                                     "follow, and goes on without gdb.\n";
    const struct debug_desk *desk = session->debuggee.desk;
    const struct live *live = session->debuggee.live;
    uint32_t forced = live ? live->watched->ledger->header->ending.forced_status : 0;
    console_give_to_gdb(&session->server->console);
    if (desk->is_executing)
        remote_print(&session->remote,
                     (struct bytes){(const uint8_t *)unfollowed, sizeof unfollowed - 1});
    else if (desk->has_ended)
        remote_tell_ending(&session->remote, desk->ending_signal, forced ?: desk->ending_status);
    else
        remote_tell_ending(&session->remote, SIGKILL, 0);
}

/* Whether @holds has been so for longer than @patience_us. */
static bool has_lasted(uint64_t *since_us, bool holds, uint64_t patience_us)
{
    uint64_t now_us = clock_us(CLOCK_MONOTONIC);
    *since_us = holds ? *since_us ?: now_us : 0;
    return holds && now_us - *since_us > patience_us;
}

static enum parting watch_running(struct gdb_session *session)
{
    struct debuggee *debuggee = &session->debuggee;
    bool has_stopped = debuggee_await_stop(debuggee);
    bool is_typed = session->server->console.pid && launch_interrupts() != session->control_c_count;
    if (has_stopped) {
        tell_stop(session);
    } else if (debuggee_is_gone(debuggee) ||
               has_lasted(&session->executing_us, debuggee->desk->is_executing, EXEC_PATIENCE_US)) {
        tell_ending(session);
        return PARTING_ENDED;
    } else if (has_lasted(&session->control_c_us, is_typed, CONTROL_C_PATIENCE_US)) {
        session->control_c_count = launch_interrupts();
        debuggee_interrupt(debuggee);
    }
    return PARTING_NOT_YET;
}

static enum parting grant(struct gdb_session *session, enum remote_wish wish)
{
    switch (wish) {
    case REMOTE_RESUMES:
        session->control_c_count = launch_interrupts();
        session->control_c_us = session->executing_us = 0;
        console_give_to_program(&session->server->console);
        remote_resume(&session->remote);
        return PARTING_NOT_YET;
    case REMOTE_INTERRUPTS:
        debuggee_interrupt(&session->debuggee);
        return PARTING_NOT_YET;
    case REMOTE_KILLS:
        debuggee_kill(&session->debuggee);
        while (!debuggee_is_gone(&session->debuggee))
            usleep(1000);
        return PARTING_ENDED;
    default:
        return PARTING_DETACHED;
    }
}

static enum parting converse(struct gdb_session *session)
{
    struct remote *remote = &session->remote;
    enum parting parting = PARTING_NOT_YET;
    remote->monitor.last_error = session->debuggee.stop.error;
    while (!parting) {
        enum remote_wish wish = remote_serve(remote);
        flush(session);
        if (wish != REMOTE_READS)
            parting = grant(session, wish);
        else if (!receive(session, remote->is_running ? 0 : NAP_MS))
            parting = PARTING_LOST;
        else if (remote->is_running)
            parting = watch_running(session);
        else if (debuggee_is_gone(&session->debuggee))
            parting = PARTING_ENDED;
    }
    flush(session);
    return parting;
}

/* The next process may stop at once, and waits while the user is still in the last one's gdb. */
static void clear_desk(const struct gdb_server *server)
{
    struct debug_desk *desk = server->desk;
    desk->turn = TURN_RUNNING;
    desk->passed_signals = 0;
    desk->is_connected = desk->wants_stop = desk->is_executing = false;
    desk->owner = server->is_retiring ? DESK_CLOSED : DESK_FREE;
    desk->has_ended = false;
    wake_all(&desk->owner);
}

/* A program that goes on needs the terminal, so gdb has to leave that first. */
static void part(struct gdb_session *session, enum parting parting)
{
    struct gdb_server *server = session->server;
    close_cleanup(&session->connection);
    if (parting == PARTING_ENDED) {
        clear_desk(server);
        console_finish(&server->console, false);
        return;
    }
    if (server->console.hands_over)
        console_finish(&server->console, true);
    if (parting == PARTING_DETACHED)
        debuggee_order(&session->debuggee, (struct debug_order){.verb = ORDER_DETACH});
    else
        notify(server, "Process %d goes on without gdb.", session->debuggee.pid);
    server->desk->owner = DESK_CLOSED;
    wake_all(&server->desk->turn);
    wake_all(&server->desk->owner);
    console_finish(&server->console, false);
}

static void serve_process(struct gdb_server *server, pid_t pid)
{
    const struct gdb_setting *setting = &server->setting;
    struct gdb_session session = {
        .server = server,
        .debuggee = {.desk = server->desk,
                     .folder = setting->folder->path,
                     .search = setting->search},
        .remote = {.debuggee = &session.debuggee,
                   .monitor = {&session.debuggee, .suppressions = setting->suppressions}},
        .connection = -1};
    struct debuggee *debuggee = &session.debuggee;
    debuggee_init(debuggee, pid);
    while (!debuggee_await_stop(debuggee) && has_desk(debuggee))
        continue;
    /* The program can write anything to the desk, and another's process must get no signal. */
    bool is_ours = debuggee->live && debuggee->live->watched->pid == pid;
    enum parting parting = debuggee_is_gone(debuggee) ? PARTING_ENDED
                           : is_ours                  ? await_gdb(&session)
                                                      : PARTING_LOST;
    part(&session, parting ?: converse(&session));
    remote_deinit(&session.remote);
    debuggee_deinit(debuggee);
}

static void *serve(void *context)
{
    struct gdb_server *server = context;
    const struct timespec nap = {.tv_nsec = NAP_MS * 1000000L};
    for (uint32_t owner; (owner = server->desk->owner) != DESK_CLOSED;) {
        if (owner == DESK_FREE)
            RAW_SYSCALL(futex, (long)&server->desk->owner, FUTEX_WAIT, owner, (long)&nap);
        else
            serve_process(server, (pid_t)owner);
    }
    server->is_done = true;
    run_folder_ring(server->setting.folder);
    return NULL;
}

struct error *gdb_server_create(struct gdb_setting setting, struct gdb_server **out)
{
    const struct gdb_wish *wish = setting.wish;
    if (!wish->is_wanted)
        return NULL;
    struct gdb_server *server = *out = NEW(struct gdb_server);
    struct ledger_control *control = setting.folder->control;
    server->setting = setting;
    server->desk = debug_desk_of(control);
    struct error *error = wish->starts_gdb ? console_init(&server->console) : NULL;
    AUTO(free) char *usual = memory_format("%s/gdb", setting.folder->path);
    if (error || (error = listener_check_path(wish->socket ?: usual, &server->socket)))
        return error;
    control->check.stops_for_debugger = true;
    server->desk->first_error = wish->first_error;
    server->desk->stops_at_start = wish->first_error == 0;
    server->desk->shares_terminal = wish->starts_gdb && server->console.terminal >= 0;
    server->desk->owner = DESK_FREE;
    return NULL;
}

/* Signals are for the thread that serves the run. */
void gdb_server_start(struct gdb_server *server)
{
    if (!server)
        return;
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    int code = pthread_create(&server->thread, NULL, serve, server);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    server->is_started = code == 0;
    if (server->is_started)
        return;
    server->desk->owner = DESK_CLOSED;
    notify(server, "The program runs without gdb, since dowse can start no thread: %s.",
           strerror(code));
}

bool gdb_server_retire(struct gdb_server *server)
{
    if (!server || !server->is_started)
        return true;
    server->is_retiring = true;
    uint32_t owner = DESK_FREE;
    if (atomic_compare_exchange_strong(&server->desk->owner, &owner, DESK_CLOSED))
        wake_all(&server->desk->owner);
    return server->is_done;
}

void gdb_server_destroy(struct gdb_server *server)
{
    if (!server)
        return;
    while (!gdb_server_retire(server))
        usleep(1000);
    if (server->is_started)
        pthread_join(server->thread, NULL);
    if (server->setting.wish->starts_gdb)
        console_deinit(&server->console);
    free(server->socket);
    free(server);
}
