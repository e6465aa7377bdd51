/* --tool=cachegrind */
#include "cli/valgrind/tool.h"

static const struct cli_option *cachegrind_flags(struct valgrind_options *options)
{
    const struct cli_option table[] = {{0}};
    return valgrind_keep_flags(options, table, sizeof table);
}

static void cachegrind_settle(struct valgrind_options *options)
{
    (void)options;
    cli_usage_error(&valgrind_command, "--tool=cachegrind is not supported. --tool=callgrind "
                                       "counts the instructions");
}

const struct valgrind_tool cachegrind_tool = {
    .name = "cachegrind",
    .probe = "calls",
    .flags = cachegrind_flags,
    .settle = cachegrind_settle,
};
