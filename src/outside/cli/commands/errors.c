/* dowse errors */
#include "cli/reading.h"
#include "report/findings/errors_report.h"
#include "report/profile/summary.h"

enum {
    TEXT_ERRORS = 20
};

static int errors_main(int argc, char **argv)
{
    SCOPED(reading_deinit) struct reading reading = {&errors_command, .takes_processes = true};
    const struct cli_option options[] = {
        reading_limit_option(&reading, "Show the first N; JSON is complete without it"), {0}};
    reading_parse(&reading, argc, argv, options);
    struct error *error = reading_open(&reading, argc, argv) ?: reading_catch_up(&reading);
    if (error)
        return cli_finish(error);
    if (!reading.recording->errors_checked && !reading.recording->crashes.count) {
        summary_print_warnings(stderr, reading.recording, &(struct report_style){0});
        return cli_finish(error_new(
            "%s has no check for errors: 'dowse check -- PROGRAM' records one", reading.file));
    }
    size_t limit = reading_limit(&reading, TEXT_ERRORS);
    if (reading.json)
        errors_json(reading_json(&reading), reading.recording, limit);
    else
        errors_print(reading_page(&reading), limit);
    return reading_finish(&reading, NULL);
}

const struct command errors_command = {
    .name = "errors",
    .summary = "List the memory errors that 'dowse check' found",
    .help = "Usage: dowse errors FILE|PID [OPTIONS]\n\n"
            "Lists each mistake once, oldest first: what was done and where, which block it was\n"
            "about, and who allocated and freed that block. For an uninitialised value, it says\n"
            "where that came from. If a signal killed the program, it first says where and why.\n"
            "Given the ID of a running 'dowse check', or of its program, it lists those so far.\n",
    .examples = "  dowse errors parser.4711.dowse\n"
                "  dowse errors parser.4711.dowse --json | jq '.errors[].kind'\n",
    .main = errors_main,
};
