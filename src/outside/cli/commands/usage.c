/* dowse usage */
#include "cli/recorder.h"

static int usage_main(int argc, char **argv)
{
    struct recorder recorder = recorder_defaults(&usage_command);
    recorder.options.probe = "usage";
    const struct cli_option options[] = {
        {"--copies", "Also record who copies how much, for 'dowse top --copies'",
         .flag = &recorder.options.counts_copies},
        {0}};
    recorder_parse_for_heap(&recorder, argc, argv, options);
    return recorder_run(&recorder, argc, argv);
}

const struct command usage_command = {
    .name = "usage",
    .summary = "Find memory that is never used, or held for longer than it is needed",
    .help = "Usage: dowse usage [OPTIONS] [--] PROG [ARGS...]\n\n"
            "Does what 'dowse run' does, and counts the reads and writes of every block, and the\n"
            "time before its first use and after its last. The summary ends with advice.\n",
    .examples = "  dowse usage -o compiler.dowse -- ./compiler big.src\n"
                "  dowse top compiler.dowse --sort drag\n",
    .runs_program = true,
    .main = usage_main,
};
