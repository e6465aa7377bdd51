/* dowse check */
#include "cli/recorder.h"

extern const struct command check_command;

enum {
    OPTION_RED_ZONE = OPTION_FIRST_OF_RECORDER,
    OPTION_QUARANTINE,
    OPTION_STOP_ON_ERROR,
    OPTION_PARTIAL_LOADS,
};

static int check_main(int argc, char **argv)
{
    static const struct option options[] = {
        RECORDER_OPTIONS,
        {"red-zone", required_argument, NULL, OPTION_RED_ZONE},
        {"quarantine", required_argument, NULL, OPTION_QUARANTINE},
        {"stop-on-error", no_argument, NULL, OPTION_STOP_ON_ERROR},
        {"partial-loads-ok", no_argument, NULL, OPTION_PARTIAL_LOADS},
        {0}};
    struct recorder recorder = recorder_defaults(&check_command);
    struct check_options *check = &recorder.options.check;
    recorder.options.probe = "check";
    for (int option; (option = recorder_next_option(&recorder, argc, argv, options)) != -1;) {
        if (option == OPTION_RED_ZONE)
            check->red_zone_bytes =
                align_up(cli_size(&check_command, "--red-zone", optarg, 1, 4096), 16);
        else if (option == OPTION_QUARANTINE)
            check->quarantine_bytes =
                cli_size(&check_command, "--quarantine", optarg, 0, UINT64_C(1) << 40);
        check->stops_on_error |= option == OPTION_STOP_ON_ERROR;
        check->allows_partial_loads |= option == OPTION_PARTIAL_LOADS;
    }
    return recorder_run(&recorder, argc, argv);
}

const struct command check_command = {
    .name = "check",
    .summary = "Find invalid reads, writes and frees in a program, and its leaks",
    .help =
        "Usage: dowse check [OPTIONS] [--] PROG [ARGS...]\n\n"
        "Does what 'dowse run' does, and checks every access and every release. Each mistake\n"
        "is printed when it is first made, and the program goes on. Uses of uninitialised\n"
        "values are not found.\n\n"
        "Options:\n"
        "  --stop-on-error      End the program at its first error, with a core file\n"
        "  --red-zone BYTES     The room on each side of a block (default 32)\n"
        "  --quarantine BYTES   Reuse a block only after so much more is freed (default 20 MB)\n"
        "  --partial-loads-ok   Allow an aligned 8-byte read that is partly inside a "
        "block\n" RECORDER_HELP RECORDER_LEAK_HELP "\nExamples:\n"
        "  dowse check -- ./parser input.txt\n"
        "  dowse check -q --error-exitcode 1 --suppressions known.supp -- ./tests\n",
    .main = check_main,
};
