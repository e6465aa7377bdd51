/* Finds the command and runs it. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"

enum {
    MOST_EDITS = 2
};

static void print_help(FILE *out)
{
    fputs("dowse: a memory debugger and profiler for unmodified programs\n\n"
          "Usage: dowse COMMAND [OPTIONS] ...\n\n",
          out);
    for (const struct command *const *command = commands; *command; command++)
        fprintf(out, "  %-12s%s\n", (*command)->name, (*command)->summary);
    fputs("\n'dowse COMMAND --help' gives the options and examples.\n", out);
}

/* Edits of single letters, whatever their case. A swap of two counts as two. */
static size_t edit_distance(const char *typed, const char *name)
{
    size_t length = strlen(name);
    AUTO(free) size_t *row = NEW_ARRAY(size_t, length + 1);
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *typed; typed++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t replaced = diagonal + (tolower((unsigned char)*typed) != name[i - 1]);
            diagonal = row[i];
            row[i] = min_u64(replaced, min_u64(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

static void refuse(const char *typed)
{
    const char *nearest = NULL;
    size_t least = min_u64(strlen(typed) / 2, MOST_EDITS) + 1;
    for (const struct command *const *command = commands; *command; command++) {
        const char *name = (*command)->name;
        size_t distance = starts_with(name, typed) ? 1 : edit_distance(typed, name);
        if (distance < least) {
            least = distance;
            nearest = name;
        }
    }
    fprintf(stderr, "dowse: '%s' is not a command\n", typed);
    if (strchr(typed, '/'))
        fprintf(stderr, "To profile a program: 'dowse run -- %s'.\n", typed);
    else if (nearest)
        fprintf(stderr, "Did you mean 'dowse %s'?\n", nearest);
    fputs("See 'dowse --help'.\n", stderr);
}

static int dispatch(int argc, char **argv)
{
    const char *name = argv[0];
    if (strcmp(name, "help") == 0 && argc > 1)
        return dispatch(2, (char *[]){argv[1], "--help", NULL});
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_help(stdout);
        return 0;
    }
    if (strcmp(name, "--version") == 0) {
        puts("dowse " DOWSE_VERSION);
        return 0;
    }
    if (commands_find(name))
        return commands_find(name)->main(argc, argv);
    refuse(name);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    /* dowse-valgrind is a link to this program, and so may be one called valgrind. */
    if (strstr(program_invocation_short_name, "valgrind"))
        return commands_find("valgrind")->main(argc, argv);
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    int status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout))
        return cli_finish(error_errno("cannot write the output"));
    return status;
}
