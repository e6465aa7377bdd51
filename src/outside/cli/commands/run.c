/* dowse run */
#include "cli/recorder.h"

extern const struct command run_command;

enum {
    OPTION_SAMPLE = OPTION_FIRST_OF_RECORDER,
    OPTION_EXPORT_EVERY,
};

static int run_main(int argc, char **argv)
{
    static const struct option options[] = {
        RECORDER_OPTIONS,
        {"sample", required_argument, NULL, OPTION_SAMPLE},
        {"export-every", required_argument, NULL, OPTION_EXPORT_EVERY},
        {0}};
    struct recorder recorder = recorder_defaults(&run_command);
    for (int option; (option = recorder_next_option(&recorder, argc, argv, options)) != -1;) {
        if (option == OPTION_SAMPLE)
            recorder.options.sample_bytes = cli_size(&run_command, "--sample", optarg, 1, 1U << 30);
        else if (option == OPTION_EXPORT_EVERY)
            recorder.options.export_interval_us =
                cli_duration(&run_command, "--export-every", optarg, "seconds");
    }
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
