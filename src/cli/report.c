/* dowse report */
#include "cli/reading.h"
#include "report/recording_json.h"
#include "report/summary.h"

extern const struct command report_command;

static int report_main(int argc, char **argv)
{
    static const struct option options[] = {READING_OPTIONS, {0}};
    SCOPED(reading_deinit) struct reading reading = {&report_command, .takes_ghc_profiles = true};
    reading_next_option(&reading, argc, argv, options);
    struct error *error = reading_open(&reading, argc, argv);
    if (error)
        return cli_finish(error);
    if (reading.json)
        recording_json_report(stdout, reading.recording);
    else
        summary_print(stdout, reading.recording, &reading.style);
    return 0;
}

const struct command report_command = {
    .name = "report",
    .summary = "Summarise a recording: totals, the largest leaks and the peak",
    .help = "Usage: dowse report FILE [OPTIONS]\n\n"
            "Says how the process ended, what it allocated, what it lost and where the memory\n"
            "was at its peak. This is the summary that 'dowse run' prints.\n\n" READING_HELP
            "\nExamples:\n"
            "  dowse report server.4711.dowse\n"
            "  dowse report server.4711.dowse --json | jq .peak.bytes\n",
    .main = report_main,
};
