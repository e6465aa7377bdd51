/* dowse watch */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "capture/snapshot/watch.h"
#include "cli/reading.h"
#include "cli/recorder.h"
#include "report/profile/summary.h"
#include "report/snapshot/series_report.h"

enum {
    DEFAULT_INTERVAL_US = 1000000
};

static void show_census(const struct recording *recording)
{
    size_t count = recording->series.censuses.count;
    fprintf(stderr, "\r\033[KCensus %zu: %s. Ctrl-C ends the watch.", count,
            text_size(series_bytes(&recording->series, count - 1)).text);
}

static void parse(struct watch_options *watch, bool *quiet, int argc, char **argv)
{
    const struct cli_option options[] = {
        {"-o, --output FILE", "Where it goes (default: PROG.PID.dowse, or PROG.PID.N.dowse)",
         .text = &watch->output},
        {"-i, --interval SECONDS", "Between two censuses (default 1); also 250ms, 10m or 1h",
         .duration_us = &watch->interval_us},
        {"-n, --count N", "Take no more than N", .long_count = &watch->most_censuses, .least = 1,
         .most = UINT32_MAX},
        reading_ignore_option(&watch->ignored_edges),
        recorder_cast_option(&watch->casts),
        {"-q, --quiet", "Print only warnings, and no summary", .flag = quiet},
        {0}};
    options_parse(&watch_command, argc, argv, options);
    if (optind < argc && cli_is_number(argv[optind]) && strcmp(argv[optind - 1], "--") != 0) {
        struct cli_value pid = {&watch_command, "PID", argv[optind++]};
        watch->pid = (pid_t)options_count(pid, 1, INT32_MAX);
        options_parse(&watch_command, argc, argv, options);
    }
    if (!watch->pid == (optind == argc))
        cli_usage_error(&watch_command, "name one process ID, or a program after '--'");
    watch->command = argv + optind;
    /* A program that dowse started has the terminal to itself. */
    if (watch->pid && !*quiet && isatty(STDERR_FILENO))
        watch->on_census = show_census;
}

static int watch_main(int argc, char **argv)
{
    struct watch_options options = {.interval_us = DEFAULT_INTERVAL_US};
    bool quiet = false;
    parse(&options, &quiet, argc, argv);
    SCOPED(watch_outcome_deinit) struct watch_outcome outcome = {0};
    struct error *error = watch_run(&options, &outcome);
    text_vector_deinit(&options.ignored_edges);
    if (options.on_census)
        fputs("\r\033[K", stderr);
    struct report_style style = {.colour = cli_wants_colour(stderr),
                                 .path = error ? NULL : outcome.path};
    if (outcome.recording && quiet)
        summary_print_warnings(stderr, outcome.recording, &style);
    else if (outcome.recording)
        series_report_print(stderr, outcome.recording, outcome.recording->series.censuses.count - 1,
                            &style);
    if (outcome.run.could_not_run)
        return recorder_could_not_run(error);
    /* A program that was too quick for a census has not failed. */
    bool has_failed = error && (options.pid || error->code != ESRCH);
    cli_finish(error);
    int status = recorder_end_as(outcome.run.wait_status);
    return status ?: has_failed;
}

const struct command watch_command = {
    .name = "watch",
    .summary = "Take a census of a process's heap at intervals",
    .help =
        "Usage: dowse watch [OPTIONS] PID\n"
        "       dowse watch [OPTIONS] -- PROG [ARGS...]\n\n"
        "Counts the live objects of any process that 'dowse snapshot' can read, again and again,\n"
        "until it ends or you press Ctrl-C. Each census is saved at once, so a crash loses none.\n"
        "'dowse report', 'census' and 'diff' read the file. Of a Haskell program that runs with\n"
        "+RTS -hb it keeps the biography so far.\n",
    .examples =
        "  dowse watch -i 1m -o server.dowse $(pidof server)\n"
        "  dowse watch -o bio.dowse -- ./app +RTS -hb && dowse census bio.dowse --by idle,cc\n",
    .runs_program = true,
    .main = watch_main,
};
