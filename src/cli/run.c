/* dowse run */
#include <string.h>

#include "cli/recorder.h"

extern const struct command run_command;

enum {
    OPTION_SNAPSHOT = OPTION_FIRST_OF_RECORDER,
    OPTION_CONTENTS,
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

static int run_main(int argc, char **argv)
{
    static const struct option options[] = {RECORDER_OPTIONS,
                                            {"snapshot", required_argument, NULL, OPTION_SNAPSHOT},
                                            {"contents", no_argument, NULL, OPTION_CONTENTS},
                                            {0}};
    struct recorder recorder = recorder_defaults(&run_command);
    struct snapshot_plan *plan = &recorder.options.snapshots;
    for (int option; (option = recorder_next_option(&recorder, argc, argv, options)) != -1;) {
        if (option == OPTION_SNAPSHOT)
            plan_snapshots(plan, optarg);
        plan->options.keeps_data |= option == OPTION_CONTENTS;
    }
    if (plan->options.keeps_data && !plan->at_exit && !plan->at_peak && !plan->interval_us)
        cli_usage_error(&run_command, "--contents needs --snapshot");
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
        "\nExamples:\n"
        "  dowse run --snapshot peak -- ./compiler big.src\n"
        "  dowse run -- python3 script.py\n"
        "  dowse run -q --error-exitcode 1 -o tests.dowse -- ./tests\n",
    .main = run_main,
};
