/* Finds the command and runs it. */
#include <string.h>

#include "cli/cli.h"

extern const struct command recover_command;
extern const struct command run_command;
extern const struct command snapshot_command, watch_command;
extern const struct command report_command, top_command, leaks_command;
extern const struct command why_command, holders_command, census_command, diff_command;
extern const struct command explore_command, thunks_command, duplicates_command, pinned_command;
extern const struct command html_command, export_command;
extern const struct command sym_command, demangle_command;

static const struct command *const commands[] = {
    &run_command, &snapshot_command, &watch_command, &recover_command,
    &report_command,     &top_command,      &leaks_command,
    &why_command,        &holders_command,  &census_command,
    &diff_command,       &explore_command,  &thunks_command,
    &duplicates_command, &pinned_command,   &html_command,
    &export_command,
    &sym_command,        &demangle_command, NULL,
};

static void print_help(FILE *out)
{
    fputs("dowse: a memory debugger and profiler for unmodified programs\n\n"
          "Usage: dowse COMMAND [OPTIONS] ...\n\n",
          out);
    for (const struct command *const *command = commands; *command; command++)
        fprintf(out, "  %-10s%s\n", (*command)->name, (*command)->summary);
    fputs("\n'dowse COMMAND --help' gives the options and examples.\n", out);
}

static int dispatch(int argc, char **argv)
{
    const char *name = argv[0];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_help(stdout);
        return 0;
    }
    if (strcmp(name, "--version") == 0) {
        puts("dowse " DOWSE_VERSION);
        return 0;
    }
    for (const struct command *const *command = commands; *command; command++)
        if (strcmp(name, (*command)->name) == 0)
            return (*command)->main(argc, argv);
    fprintf(stderr, "dowse: '%s' is not a command\nSee 'dowse --help'.\n", name);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    int status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout))
        return cli_finish(error_errno("cannot write the output"));
    return status;
}
