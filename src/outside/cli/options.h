/* A command's options are one table, from which both its parsing and its help are made. */
#pragma once

#include <getopt.h>

#include "base/buffer.h"
#include "cli/cli.h"

/** What the user gave for an option. */
struct cli_value {
    const struct command *command;
    const char *option; /* its name, with the dashes */
    char *text;         /* NULL if there was none */
};

/** A row of a table, which ends with a zeroed row. Set the one destination that suits the value. */
struct cli_option {
    /* As the help shows it: "--json", "-o, --output FILE", or "--tree[=HOW]" if the value may be
     * left out. */
    const char *spelling;
    const char *help;
    bool *flag; /* set if the option is given; it may go with another destination */
    bool *yes_or_no;
    const char **text;
    struct text_vector *list; /* gains each value */
    uint32_t *count;          /* this and the next two lie from `least` to `most` */
    uint64_t *long_count, *bytes;
    uint64_t least, most;
    uint64_t *duration_us;
    double *percent; /* up to `most`, unless that is 0; a complaint quotes the `example` */
    const char *example;
    unsigned *choice; /* a place in `choices`, which end with NULL */
    const char *const *choices;
    unsigned chosen; /* without `choices`, what the option itself stands for */
    /* For a value of any other type. It is given `into`. */
    void (*take)(void *into, struct cli_value value);
    void *into;
    const struct cli_option *group; /* alone in its row: another table, which stands here */
};

/** Serves the options in @argv, and leaves `optind` at the first operand. Ends the process at
 *  --help or a usage error. A long name may be cut to any start that no other shares. */
void options_parse(const struct command *command, int argc, char **argv,
                   const struct cli_option *table);

/** Serves the option whose name is exactly that of @value. False if there is none. */
bool options_take(const struct cli_option *table, struct cli_value value);

/** Prints the command's help, and exits. */
_Noreturn void options_help(const struct command *command, const struct cli_option *table);

/** Each of these reads a value, and anything else is a usage error. */
uint64_t options_count(struct cli_value value, uint64_t least, uint64_t most);
unsigned options_choice(struct cli_value value, const char *const *choices);
bool options_yes(struct cli_value value);
/** In microseconds, and at least a millisecond. The complaint says what the option @takes. */
uint64_t options_duration(struct cli_value value, const char *takes);
