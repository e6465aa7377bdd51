/* dowse run */
#include "cli/recorder.h"

extern const struct command run_command;

static int run_main(int argc, char **argv)
{
    static const struct option options[] = {RECORDER_OPTIONS, {0}};
    struct recorder recorder = recorder_defaults(&run_command);
    recorder_next_option(&recorder, argc, argv, options);
    return recorder_run(&recorder, argc, argv);
}

const struct command run_command = {
    .name = "run",
    .summary = "Profile a program's heap and check it for leaks, at close to native speed",
    .help = "Usage: dowse run [OPTIONS] [--] PROG [ARGS...]\n\n"
            "Runs the program, records who allocated what, and checks for leaks when it ends.\n"
            "The summary goes to standard error, and dowse exits as the program did.\n\n"
            "Options:\n" RECORDER_HELP RECORDER_LEAK_HELP "\nExamples:\n"
            "  dowse run -- python3 script.py\n"
            "  dowse run -q --error-exitcode 1 -o tests.dowse -- ./tests\n",
    .main = run_main,
};
