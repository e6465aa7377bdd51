#include "cli/recorder.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/pattern.h"
#include "formats/suppress/finding.h"
#include "ledger/layout/layout.h"
#include "report/findings/errors_report.h"
#include "report/profile/process_tree.h"
#include "report/profile/summary.h"

enum {
    DEFAULT_DEPTH = 128,
    /* What Memcheck keeps between two blocks, and of freed ones. */
    DEFAULT_RED_ZONE_BYTES = 32,
    DEFAULT_QUARANTINE_BYTES = 20000000,
    /* As a shell has them. */
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};

struct recorder recorder_defaults(const struct command *command)
{
    /* A program that asks glibc to fill new blocks is to find them filled. */
    return (struct recorder){
        .command = command,
        .options = {.depth_limit = DEFAULT_DEPTH,
                    .keep_leftovers = getenv("MALLOC_PERTURB_"),
                    .check = {.red_zone_bytes = DEFAULT_RED_ZONE_BYTES,
                              .quarantine_bytes = DEFAULT_QUARANTINE_BYTES}},
        .failing_leak_kinds = 1U << LEAK_DEFINITE,
    };
}

unsigned recorder_leak_kinds(const struct command *command, const char *option, char *list)
{
    static const char *const names[] = {"definite", "indirect", "possible", "reachable",
                                        "all",      "none",     NULL};
    unsigned kinds = 0;
    for (const char *name; (name = strsep(&list, ","));) {
        unsigned kind = cli_choice(command, option, name, names);
        if (kind <= LEAK_KIND_COUNT)
            kinds |= kind == LEAK_KIND_COUNT ? ~0U : 1U << kind;
    }
    return kinds;
}

static void plan_snapshots(struct recorder *recorder, char *list)
{
    struct snapshot_plan *plan = &recorder->options.snapshots;
    for (const char *when; (when = strsep(&list, ","));) {
        if (strcmp(when, "exit") == 0)
            plan->at_exit = true;
        else if (strcmp(when, "peak") == 0)
            plan->at_peak = true;
        else
            plan->interval_us =
                cli_duration(recorder->command, "--snapshot", when, "exit, peak or seconds");
    }
}

static void choose_children(struct recorder *recorder, const char *which)
{
    const char *pattern = strcmp(which, "all") == 0 ? "" : strcmp(which, "none") == 0 ? "/" : which;
    if (recorder->options.children)
        cli_usage_error(recorder->command, "give --children once, and join names with '|'");
    struct error *error = pattern_compile(&recorder->children, pattern);
    if (error)
        cli_usage_error(recorder->command,
                        "--children takes all, none or a regular expression, not '%s': %s", which,
                        error->message);
    recorder->options.children = &recorder->children;
}

int recorder_next_option(struct recorder *recorder, int argc, char **argv,
                         const struct option *options)
{
    const struct command *command = recorder->command;
    for (;;) {
        int option = cli_next_option(command, argc, argv, "+o:q", options);
        if (option == 'o')
            recorder->options.output = optarg;
        else if (option == 'q')
            recorder->quiet = true;
        else if (option == OPTION_STACK_DEPTH)
            recorder->options.depth_limit =
                cli_number(command, "--depth", optarg, 1, LEDGER_DEPTH_MAX);
        else if (option == OPTION_ERROR_EXITCODE)
            recorder->error_exitcode = (int)cli_number(command, "--error-exitcode", optarg, 0, 255);
        else if (option == OPTION_LEAK_KINDS)
            recorder->failing_leak_kinds =
                recorder_leak_kinds(command, "--errors-for-leak-kinds", optarg);
        else if (option == OPTION_KEEP_LEFTOVERS)
            recorder->options.keep_leftovers = true;
        else if (option == OPTION_DEBUG_FOLDER)
            text_vector_push(&recorder->options.debug_folders, optarg);
        else if (option == OPTION_CHILDREN)
            choose_children(recorder, optarg);
        else if (option == OPTION_SUPPRESSIONS)
            cli_check_usage(command, suppressions_read(&recorder->options.suppressions, optarg));
        else if (option == OPTION_GEN_SUPPRESSIONS)
            recorder->generates_suppressions =
                !optarg || cli_choice(command, "--gen-suppressions", optarg,
                                      (const char *[]){"no", "yes", "all", NULL});
        else if (option == OPTION_TAKE_SNAPSHOT)
            plan_snapshots(recorder, optarg);
        else if (option == OPTION_CONTENTS)
            recorder->options.snapshots.options.keeps_data = true;
        else if (option == OPTION_WAIT)
            recorder->options.waits_for_all = true;
        else
            return option;
    }
}

struct tally {
    const struct recorder *recorder;
    struct process_tree descendants; /* printed after the first process's summary */
    struct entry_writer entries;
    bool has_errors, has_unsaved;
};

static void write_entries(struct tally *tally, const struct recording *recording)
{
    VECTOR_EACH (leak, &recording->leaks) {
        struct finding finding = finding_of_leak(recording, leak);
        if (leak->kind != LEAK_REACHABLE || tally->recorder->failing_leak_kinds >> leak->kind & 1)
            entry_writer_add(&tally->entries, recording, &finding);
    }
}

static void take_result(void *context, const struct run_result *result)
{
    struct tally *tally = context;
    VECTOR_EACH (leak, &result->recording->leaks)
        tally->has_errors |= tally->recorder->failing_leak_kinds >> leak->kind & 1;
    tally->has_errors |= result->recording->errors.count > 0;
    struct report_style style = {.colour = cli_wants_colour(stderr), .path = result->path};
    if (tally->recorder->quiet)
        summary_print_warnings(stderr, result->recording, &style);
    else if (result->is_first)
        summary_print(stderr, result->recording, &style);
    else
        process_tree_add(&tally->descendants, result->recording, &style);
    if (tally->recorder->generates_suppressions)
        write_entries(tally, result->recording);
    if (result->failure)
        fprintf(stderr, "dowse: %s\n", result->failure);
    tally->has_unsaved |= result->failure != NULL;
}

static void print_error(void *context, const struct recording *recording)
{
    struct tally *tally = context;
    errors_print_as_found(stderr, recording,
                          &(struct report_style){.colour = cli_wants_colour(stderr)});
    struct finding finding = finding_of_error(recording, recording->errors.items);
    if (tally->recorder->generates_suppressions)
        entry_writer_add(&tally->entries, recording, &finding);
}

static void print_warning(void *context, const char *sentence)
{
    (void)context;
    fprintf(stderr, "dowse: %s\n", sentence);
}

/* The program has left its core file, and dowse must not replace it. */
int recorder_end_as(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);
    int number = WTERMSIG(wait_status);
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    raise(number);
    return EXIT_SIGNAL_BASE + number;
}

int recorder_could_not_run(struct error *error)
{
    int status = error->code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    cli_finish(error);
    return status;
}

int recorder_run(struct recorder *recorder, int argc, char **argv)
{
    if (optind >= argc)
        cli_usage_error(recorder->command, "which program should run?");
    const struct snapshot_plan *plan = &recorder->options.snapshots;
    if (plan->options.keeps_data && !plan->at_exit && !plan->at_peak && !plan->interval_us)
        cli_usage_error(recorder->command, "--contents needs --snapshot");
    struct tally tally = {.recorder = recorder, .entries = {.out = stderr}};
    recorder->options.command = argv + optind;
    recorder->options.on_result = take_result;
    recorder->options.on_warning = print_warning;
    recorder->options.on_error = print_error;
    recorder->options.context = &tally;
    setvbuf(stderr, NULL, _IOLBF, 0);
    struct run_outcome outcome = {0};
    struct error *error = run_program(&recorder->options, &outcome);
    process_tree_print(stderr, &tally.descendants);
    process_tree_deinit(&tally.descendants);
    entry_writer_deinit(&tally.entries);
    suppressions_deinit(&recorder->options.suppressions);
    if (recorder->options.children)
        regfree(&recorder->children);
    text_vector_deinit(&recorder->options.debug_folders);
    if (outcome.could_not_run)
        return recorder_could_not_run(error);
    if (error)
        return cli_finish(error);
    if (WIFSIGNALED(outcome.wait_status))
        return recorder_end_as(outcome.wait_status);
    if (tally.has_errors && recorder->error_exitcode)
        return recorder->error_exitcode;
    return WEXITSTATUS(outcome.wait_status) ? WEXITSTATUS(outcome.wait_status) : tally.has_unsaved;
}
