/* dowse run */
#include "cli/recorder.h"

static int run_main(int argc, char **argv)
{
    struct recorder recorder = recorder_defaults(&run_command);
    recorder_parse_for_tracker(&recorder, argc, argv, (const struct cli_option[]){{0}});
    return recorder_run(&recorder, argc, argv);
}

const struct command run_command = {
    .name = "run",
    .summary = "Profile a program's heap and check it for leaks, at close to native speed",
    .help = "Usage: dowse run [OPTIONS] [--] PROG [ARGS...]\n\n"
            "Runs the program, records who allocated what, and checks for leaks when it ends.\n"
            "The summary goes to standard error, and dowse exits as the program did.\n",
    .examples = "  dowse run --sample 512k --export-every 60 -o server.dowse -- ./server\n"
                "  dowse run --snapshot peak -- ./compiler big.src\n"
                "  dowse run -- python3 script.py\n"
                "  dowse run -q --error-exitcode 1 -o tests.dowse -- ./tests\n",
    .runs_program = true,
    .main = run_main,
};
