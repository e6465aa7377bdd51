/* What the commands share. Each command is a file that defines one `struct command`. */
#pragma once

#include <getopt.h>
#include <stdio.h>

#include "base/error.h"

enum {
    EXIT_USAGE = 2
};

struct command {
    const char *name;
    const char *summary; /* one line, for `dowse --help` */
    const char *help;    /* usage, options and examples */
    /** argv[0] is the command's name. Returns the exit status. */
    int (*main)(int argc, char **argv);
};

/** The next option, as getopt_long gives it. Serves `-h` and `--help`, and ends the process on an
 *  unknown option or a missing value. A leading '+' in @letters stops at the first operand. */
int cli_next_option(const struct command *command, int argc, char **argv, const char *letters,
                    const struct option *options);

/** Prints the complaint and where to find help, and exits with EXIT_USAGE. */
_Noreturn void cli_usage_error(const struct command *command, const char *format, ...)
    PRINTF_LIKE(2, 3);

/** Whether @text is decimal digits and nothing else. */
bool cli_is_number(const char *text);

/** An @error, which may be NULL, is a usage error. */
void cli_check_usage(const struct command *command, struct error *error);

/** The decimal value of @option. Outside @least to @most it is a usage error. */
uint64_t cli_number(const struct command *command, const char *option, const char *text,
                    uint64_t least, uint64_t most);

/** The same for a number of bytes, which may have a unit: 512k. */
uint64_t cli_size(const struct command *command, const char *option, const char *text,
                  uint64_t least, uint64_t most);

/** A time in microseconds, from seconds such as "0.5", or with a unit: ms, s, m or h. Anything
 * else, or less than a millisecond, is a usage error that says what @option @takes. */
uint64_t cli_duration(const struct command *command, const char *option, const char *text,
                      const char *takes);

/** The place of @text in @choices, which end with NULL. Any other text is a usage error. */
unsigned cli_choice(const struct command *command, const char *option, const char *text,
                    const char *const *choices);

/** Prints and destroys @error. Returns the exit status: 0 for NULL, otherwise 1. */
int cli_finish(struct error *error);

/** Whether @stream is a terminal and NO_COLOR is unset. */
bool cli_wants_colour(FILE *stream);
