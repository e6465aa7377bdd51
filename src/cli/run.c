/* dowse run */
#include <string.h>

#include "analysis/filter.h"
#include "cli/recorder.h"

extern const struct command run_command;

enum {
    OPTION_SNAPSHOT = OPTION_FIRST_OF_RECORDER,
    OPTION_CONTENTS,
    OPTION_SAMPLE,
    OPTION_EXPORT_EVERY,
};

static void plan_snapshots(struct snapshot_plan *plan, char *list)
{
    for (const char *when; (when = strsep(&list, ","));) {
        if (strcmp(when, "exit") == 0)
            plan->at_exit = true;
        else if (strcmp(when, "peak") == 0)
            plan->at_peak = true;
        else
            plan->interval_us =
                cli_duration(&run_command, "--snapshot", when, "exit, peak or seconds");
    }
}

static uint64_t parse_period(const char *text)
{
    uint64_t bytes;
    if (!filter_read_size(text, &bytes) || bytes < 1 || bytes > 1U << 30)
        cli_usage_error(&run_command, "--sample takes a size from 1 to 1g, such as 512k, not '%s'",
                        text);
    return bytes;
}

static int run_main(int argc, char **argv)
{
    static const struct option options[] = {
        RECORDER_OPTIONS,
        {"snapshot", required_argument, NULL, OPTION_SNAPSHOT},
        {"contents", no_argument, NULL, OPTION_CONTENTS},
        {"sample", required_argument, NULL, OPTION_SAMPLE},
        {"export-every", required_argument, NULL, OPTION_EXPORT_EVERY},
        {0}};
    struct recorder recorder = recorder_defaults(&run_command);
    struct snapshot_plan *plan = &recorder.options.snapshots;
    for (int option; (option = recorder_next_option(&recorder, argc, argv, options)) != -1;) {
        if (option == OPTION_SNAPSHOT)
            plan_snapshots(plan, optarg);
        else if (option == OPTION_SAMPLE)
            recorder.options.sample_bytes = parse_period(optarg);
        else if (option == OPTION_EXPORT_EVERY)
            recorder.options.export_interval_us =
                cli_duration(&run_command, "--export-every", optarg, "seconds");
        plan->options.keeps_data |= option == OPTION_CONTENTS;
    }
    if (plan->options.keeps_data && !plan->at_exit && !plan->at_peak && !plan->interval_us)
        cli_usage_error(&run_command, "--contents needs --snapshot");
    if (recorder.options.sample_bytes && recorder.error_exitcode)
        cli_usage_error(&run_command,
                        "--error-exitcode needs a leak check, which --sample rules out");
    return recorder_run(&recorder, argc, argv);
}

const struct command run_command = {
    .name = "run",
    .summary = "Profile a program's heap and check it for leaks, at close to native speed",
    .help =
        "Usage: dowse run [OPTIONS] [--] PROG [ARGS...]\n\n"
        "Runs the program, records who allocated what, and checks for leaks when it ends.\n"
        "The summary goes to standard error, and dowse exits as the program did.\n\n"
        "Options:\n" RECORDER_HELP RECORDER_LEAK_HELP
        "  --snapshot WHEN      Keep the heap graph too, for 'dowse why' and 'dowse holders':\n"
        "                       at exit, at the peak, or every so many seconds. May be repeated\n"
        "  --contents           Keep the objects' bytes in each snapshot\n"
        "  --sample BYTES       Record about one block in every BYTES, such as 512k, and estimate\n"
        "                       the rest. It costs almost nothing, and has no leak check\n"
        "  --export-every SECONDS\n"
        "                       Write the profile so far to FILE.NUMBER.pprof at intervals\n"
        "\nExamples:\n"
        "  dowse run --sample 512k --export-every 60 -o server.dowse -- ./server\n"
        "  dowse run --snapshot peak -- ./compiler big.src\n"
        "  dowse run -- python3 script.py\n"
        "  dowse run -q --error-exitcode 1 -o tests.dowse -- ./tests\n",
    .main = run_main,
};
