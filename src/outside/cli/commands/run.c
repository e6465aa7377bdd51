/* dowse run */
#include "cli/recorder.h"

static int run_main(int argc, char **argv)
{
    struct recorder recorder = recorder_defaults(&run_command);
    const struct cli_option options[] = {
        {"--sample BYTES",
         "Record about one block in every BYTES, such as 512k, and estimate the rest. It costs "
         "almost nothing, and has no leak check",
         .bytes = &recorder.options.sample_bytes, .least = 1, .most = 1U << 30},
        {"--export-every SECONDS", "Write the profile so far to FILE.NUMBER.pprof at intervals",
         .duration_us = &recorder.options.export_interval_us},
        {0}};
    recorder_parse_for_heap(&recorder, argc, argv, options);
    if (recorder.options.sample_bytes && recorder.error_exitcode)
        cli_usage_error(&run_command,
                        "--error-exitcode needs a leak check, which --sample rules out");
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
