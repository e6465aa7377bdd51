/* dowse calls */
#include "cli/recorder.h"
#include "cli/simulating.h"

static int calls_main(int argc, char **argv)
{
    struct recorder recorder = recorder_defaults(&calls_command);
    recorder.options.probe = "calls";
    struct collection_plan *collection = &recorder.options.collection;
    struct simulation_request simulation = {0};
    const struct cli_option options[] = {
        {"--cache", "Simulate the caches, and count their misses", .flag = &simulation.caches},
        {"--cache-size NAME=BYTES,WAYS,LINE",
         "The same, with this shape for I1, D1 or LL. The others are this processor's",
         .flag = &simulation.caches, .take = simulating_take_cache, .into = &simulation},
        {"--cache-by-site", "The same, and count data misses by allocation site and field",
         .flag = &simulation.by_site},
        {"--branches", "Simulate a branch predictor, and count its mistakes",
         .flag = &simulation.branches},
        {"--collect-in NAME",
         "Count only while a function of this name is running. It may have * and ?, or be "
         "FILE+0xOFFSET, and may be repeated",
         .list = &collection->functions[TRIGGER_WITHIN]},
        {"--toggle-collect NAME", "The same", .list = &collection->functions[TRIGGER_WITHIN]},
        {"--start-paused", "Count in a thread only after its CALLGRIND_TOGGLE_COLLECT",
         .flag = &collection->options.starts_paused},
        {"--start-stopped",
         "Count only after CALLGRIND_START_INSTRUMENTATION, or Cachegrind's request",
         .flag = &collection->options.starts_stopped},
        {"--ignore-requests",
         "Count everything, whatever the program asks of Callgrind or Cachegrind",
         .flag = &collection->options.ignores_requests},
        {0}};
    recorder_parse(&recorder, argc, argv, options);
    simulating_settle(&simulation, &recorder.options);
    return recorder_run(&recorder, argc, argv);
}

const struct command calls_command = {
    .name = "calls",
    .summary = "Count a program's instructions exactly, with its call graph",
    .help = "Usage: dowse calls [OPTIONS] [--] PROG [ARGS...]\n\n"
            "Runs the program, and counts every instruction and call of each of its processes.\n"
            "The summary goes to standard error, and dowse exits as the program did.\n",
    .examples = "  dowse calls -- ./compiler big.src\n"
                "  dowse calls --cache --branches --cache-size D1=48k,12,64 -- ./solver\n"
                "  dowse calls --collect-in 'Parser::*' -o parse.dowse -- ./tests\n",
    .runs_program = true,
    .main = calls_main,
};
