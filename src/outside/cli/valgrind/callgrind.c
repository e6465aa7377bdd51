/* --tool=callgrind */
#include <inttypes.h>

#include "cli/valgrind/tool.h"
#include "formats/export/export.h"
#include "report/text.h"

struct callgrind_settings {
    const char *pattern;
    bool collects_at_start;
};

// clang-format off
static const char *const harmless[] = {
    "--dump-instr", "--dump-line", "--compress-strings", "--compress-pos", "--skip-plt",
    "--cache-sim=no", "--simulate-cache=no", "--branch-sim=no", "--collect-jumps=no",
    "--instr-atstart=yes", "--separate-threads=no", NULL,
};
// clang-format on

static const struct cli_option *callgrind_flags(struct valgrind_options *options)
{
    struct callgrind_settings *own = options->own;
    *own = (struct callgrind_settings){"callgrind.out.%p", true};
    const struct cli_option table[] = {
        {"--callgrind-out-file=FILE", "Callgrind: where the profile goes", .text = &own->pattern},
        {"--toggle-collect=NAME", "Count only in this function",
         .list = &options->recorder.options.collected_functions},
        {"--collect-atstart=no", "With that, the same", .yes_or_no = &own->collects_at_start},
        {0}};
    return valgrind_keep_flags(options, table, sizeof table);
}

static void callgrind_settle(struct valgrind_options *options)
{
    const struct callgrind_settings *own = options->own;
    if (!own->collects_at_start && !options->recorder.options.collected_functions.count)
        cli_usage_error(&valgrind_command, "--collect-atstart=no needs --toggle-collect");
}

static struct error *callgrind_report(const struct valgrind_options *options,
                                      const struct valgrind_log *log)
{
    const struct callgrind_settings *own = options->own;
    const struct costs *costs = &log->recording->costs;
    if (valgrind_log_begin_closing(log) && costs->are_counted) {
        valgrind_log_line(log, "Events    : Ir");
        valgrind_log_line(log, "Collected : %" PRIu64, costs_total(costs));
        valgrind_log_blank(log);
        valgrind_log_line(log, "I   refs:      %s", text_count(costs_total(costs)).text);
    }
    return valgrind_export(own->pattern, log->recording, callgrind_write);
}

const struct valgrind_tool callgrind_tool = {
    .name = "callgrind",
    .probe = "calls",
    .own_bytes = sizeof(struct callgrind_settings),
    .flags = callgrind_flags,
    .harmless = harmless,
    .settle = callgrind_settle,
    .report = callgrind_report,
};
