/* dowse calls */
#include "cli/recorder.h"

extern const struct command calls_command;

enum {
    OPTION_COLLECT_IN = OPTION_FIRST_OF_RECORDER
};

static int calls_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"quiet", no_argument, NULL, 'q'},
        {"debug-dir", required_argument, NULL, OPTION_DEBUG_FOLDER},
        {"wait", no_argument, NULL, OPTION_WAIT},
        {"collect-in", required_argument, NULL, OPTION_COLLECT_IN},
        {"toggle-collect", required_argument, NULL, OPTION_COLLECT_IN},
        {0}};
    struct recorder recorder = recorder_defaults(&calls_command);
    recorder.options.probe = "calls";
    while (recorder_next_option(&recorder, argc, argv, options) != -1)
        text_vector_push(&recorder.options.collected_functions, optarg);
    int status = recorder_run(&recorder, argc, argv);
    text_vector_deinit(&recorder.options.collected_functions);
    return status;
}

const struct command calls_command = {
    .name = "calls",
    .summary = "Count a program's instructions exactly, with its call graph",
    .help = "Usage: dowse calls [OPTIONS] [--] PROG [ARGS...]\n\n"
            "Runs the program, and counts every instruction and call of each of its processes.\n"
            "The summary goes to standard error, and dowse exits as the program did.\n\n"
            "Options:\n"
            "  -o, --output FILE    The recording (default: PROG.PID.dowse, or FILE.PID for a\n"
            "                       descendant). %p is the process ID, %q{VAR} a variable\n"
            "  -q, --quiet          Leave out the summary\n"
            "  --collect-in NAME    Count only while a function of this name is running. It may\n"
            "                       have * and ?, or be FILE+0xOFFSET, and may be repeated.\n"
            "                       --toggle-collect is the same\n"
            "  --debug-dir FOLDER   Another place to look for separate debug files\n"
            "  --wait               Also wait for processes that outlive the first\n"
            "\nExamples:\n"
            "  dowse calls -- ./compiler big.src\n"
            "  dowse calls --collect-in 'Parser::*' -o parse.dowse -- ./tests\n",
    .main = calls_main,
};
