/* dowse usage */
#include "cli/recorder.h"

extern const struct command usage_command;

static int usage_main(int argc, char **argv)
{
    static const struct option options[] = {
        RECORDER_OPTIONS, {"copies", no_argument, NULL, OPTION_FIRST_OF_RECORDER}, {0}};
    struct recorder recorder = recorder_defaults(&usage_command);
    recorder.options.probe = "usage";
    while (recorder_next_option(&recorder, argc, argv, options) != -1)
        recorder.options.counts_copies = true;
    return recorder_run(&recorder, argc, argv);
}

const struct command usage_command = {
    .name = "usage",
    .summary = "Find memory that is never used, or held for longer than it is needed",
    .help = "Usage: dowse usage [OPTIONS] [--] PROG [ARGS...]\n\n"
            "Does what 'dowse run' does, and counts the reads and writes of every block, and the\n"
            "time before its first use and after its last. The summary ends with advice.\n\n"
            "Options:\n"
            "  --copies             Also record who copies how much, for 'dowse top "
            "--copies'\n" RECORDER_HELP RECORDER_LEAK_HELP "\nExamples:\n"
            "  dowse usage -o compiler.dowse -- ./compiler big.src\n"
            "  dowse top compiler.dowse --sort drag\n",
    .main = usage_main,
};
