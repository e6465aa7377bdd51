/* The gdb that dowse starts, and the terminal that it shares with the program.
 *
 * gdb has a process group of its own, which is in the foreground while the program is stopped. So
 * what is typed, Ctrl-C included, reaches only one of the two. Only for a thread that blocks
 * SIGTTOU. */
#pragma once

#include <sys/types.h>
#include <termios.h>

#include "base/error.h"

struct console {
    char *program;
    int streams[3];
    int terminal; /* or -1, if gdb is to read dowse's standard input */
    struct termios usual_modes, gdb_modes, program_modes;
    pid_t pid; /* of gdb, or 0 */
    bool hands_over, is_with_gdb;
};

/** Before the program starts. Fails if there is no gdb. Call console_deinit in either case. */
struct error *console_init(struct console *console);
void console_deinit(struct console *console);

/** Starts gdb on the @socket, and gives it the terminal. */
struct error *console_start(struct console *console, const char *socket, const char *executable);

/** Each side gets back the terminal's modes that it had. These do nothing if no gdb runs. */
void console_give_to_gdb(struct console *console);
void console_give_to_program(struct console *console);

/** Whether gdb has ended, or was never started. The terminal is then the program's. */
bool console_has_ended(struct console *console);

/** Waits until gdb has ended. With @insists, or if dowse is asked to stop, it is told to. */
void console_finish(struct console *console, bool insists);
