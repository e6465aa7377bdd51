/* --tool=none */
#include "cli/valgrind/tool.h"

static const struct cli_option *none_flags(struct valgrind_options *options)
{
    (void)options;
    static const struct cli_option table[] = {{0}};
    return table;
}

/* `calls` leaves the program its own allocator, but only `check` tracks descriptors. */
static void none_settle(struct valgrind_options *options)
{
    struct run_options *run = &options->recorder.options;
    run->check.ignores_memory = true;
    if (run->check.descriptors)
        run->probe = "check";
}

const struct valgrind_tool none_tool = {
    .name = "none",
    .probe = "calls",
    .flags = none_flags,
    .settle = none_settle,
};
