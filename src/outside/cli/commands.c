/* The list of all the commands. */
#include <string.h>

#include "cli/cli.h"

// clang-format off
const struct command *const commands[] = {
    &run_command,
    &check_command,
    &usage_command,
    &calls_command,
    &attach_command,
    &snapshot_command,
    &watch_command,
    &recover_command,
    &report_command,
    &top_command,
    &leaks_command,
    &errors_command,
    &advice_command,
    &costs_command,
    &why_command,
    &holders_command,
    &census_command,
    &diff_command,
    &explore_command,
    &thunks_command,
    &duplicates_command,
    &pinned_command,
    &html_command,
    &export_command,
    &merge_command,
    &sym_command,
    &demangle_command,
    &valgrind_command,
    NULL,
};
// clang-format on

const struct command *commands_find(const char *name)
{
    const struct command *const *command = commands;
    while (*command && strcmp(name, (*command)->name) != 0)
        command++;
    return *command;
}
