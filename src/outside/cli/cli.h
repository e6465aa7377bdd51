/* What the commands share. Each command is a file that defines one `struct command`. */
#pragma once

#include <stdio.h>

#include "base/error.h"

enum {
    EXIT_USAGE = 2
};

struct command {
    const char *name;
    const char *summary; /* one line, for `dowse --help` */
    /* Its own help is these, with the options after the first. */
    const char *help, *notes /* or NULL */, *examples;
    bool runs_program; /* the first operand ends the options */
    /** argv[0] is the command's name. Returns the exit status. */
    int (*main)(int argc, char **argv);
};

extern const struct command attach_command, recover_command;
extern const struct command run_command, check_command, usage_command, valgrind_command;
extern const struct command errors_command, advice_command;
extern const struct command calls_command, costs_command;
extern const struct command snapshot_command, watch_command;
extern const struct command report_command, top_command, leaks_command;
extern const struct command why_command, holders_command, census_command, diff_command;
extern const struct command explore_command, thunks_command, duplicates_command, pinned_command;
extern const struct command html_command, export_command, merge_command;
extern const struct command sym_command, demangle_command;

/** All of those, in the order of `dowse --help`, and then NULL. */
extern const struct command *const commands[];

/** NULL if there is none. */
const struct command *commands_find(const char *name);

/** Prints the complaint and where to find help, and exits with EXIT_USAGE. */
_Noreturn void cli_usage_error(const struct command *command, const char *format, ...)
    PRINTF_LIKE(2, 3);

/** Runs @action. A usage error then ends only that, and comes back as the error. */
struct error *cli_try(void (*action)(void *context), void *context);

/** Whether @text is decimal digits and nothing else. */
bool cli_is_number(const char *text);

/** An @error, which may be NULL, is a usage error. */
void cli_check_usage(const struct command *command, struct error *error);

/** Ends any progress line, and prints and destroys @error. Returns the exit status: 0 for NULL,
 *  otherwise 1. */
int cli_finish(struct error *error);

/** Whether @stream is a terminal and NO_COLOR is unset. */
bool cli_wants_colour(FILE *stream);

/** @work, such as "Finding the pointers", must stay valid until the next call. */
void progress_stage(const char *work);

/** Wipes the line. Call it before anything else is printed. */
void progress_end(void);
