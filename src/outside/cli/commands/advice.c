/* dowse advice */
#include "cli/reading.h"
#include "report/findings/usage_report.h"

enum {
    TEXT_FINDINGS = 15
};

static int advice_main(int argc, char **argv)
{
    SCOPED(reading_deinit) struct reading reading = {.command = &advice_command};
    const struct cli_option options[] = {
        reading_limit_option(&reading, "Show the first N; JSON is complete without it"), {0}};
    reading_parse(&reading, argc, argv, options);
    struct error *error = reading_open(&reading, argc, argv);
    if (!error && !reading.recording->usage.is_counted)
        error = error_new("%s has no reads and writes: 'dowse usage -- PROGRAM' records them",
                          reading.file);
    size_t limit = reading_limit(&reading, TEXT_FINDINGS);
    if (!error && reading.json)
        usage_json_advice(reading_json(&reading), reading.recording, limit);
    else if (!error)
        usage_print_advice(reading_page(&reading), limit);
    return reading_finish(&reading, error);
}

const struct command advice_command = {
    .name = "advice",
    .summary = "List the sites that waste memory, from what 'dowse usage' counted",
    .help = "Usage: dowse advice FILE [OPTIONS]\n\n"
            "Lists memory that is never used or never read, mostly unused, allocated early,\n"
            "freed late, short-lived, or grown in small steps. The largest saving comes first.\n",
    .examples = "  dowse advice compiler.dowse\n"
                "  dowse advice compiler.dowse --json | jq '.advice[0].stack[0]'\n",
    .main = advice_main,
};
