#include "cli/recorder.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/pattern.h"
#include "capture/attach/attach.h"
#include "cli/valgrind/dynamic.h"
#include "cli/valgrind/tool.h"
#include "formats/suppress/finding.h"
#include "ledger/layout/layout.h"
#include "report/findings/errors_report.h"
#include "report/findings/requests_text.h"
#include "report/profile/process_tree.h"
#include "report/profile/summary.h"
#include "report/text.h"
#include "types/types.h"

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
                              .checks_bounds = true,
                              .quarantine_bytes = DEFAULT_QUARANTINE_BYTES}},
        .failing_leak_kinds = 1U << LEAK_DEFINITE,
    };
}

void recorder_take_leak_kinds(void *kinds, struct cli_value value)
{
    static const char *const names[] = {"definite", "indirect", "possible", "reachable",
                                        "all",      "none",     NULL};
    unsigned bits = 0;
    for (char *rest = value.text; rest;) {
        value.text = strsep(&rest, ",");
        unsigned kind = options_choice(value, names);
        if (kind <= LEAK_KIND_COUNT)
            bits |= kind == LEAK_KIND_COUNT ? ~0U : 1U << kind;
    }
    *(unsigned *)kinds = bits;
}

void recorder_take_suppressions(void *into, struct cli_value value)
{
    struct suppressions *suppressions = into;
    cli_check_usage(value.command, suppressions_read(suppressions, value.text));
    VECTOR_EACH (warning, &suppressions->warnings) {
        SCOPED(buffer_deinit) struct buffer text = {0};
        text_append_safe(&text, *warning);
        fprintf(stderr, "dowse: warning: %s.\n", buffer_text(&text));
    }
    suppressions->warnings.count = 0;
}

void recorder_take_generation(void *generates, struct cli_value value)
{
    static const char *const answers[] = {"no", "yes", "all", NULL};
    *(bool *)generates = !value.text || options_choice(value, answers) != 0;
}

static void take_moments(void *into, struct cli_value value)
{
    struct snapshot_plan *plan = into;
    for (char *rest = value.text; rest;) {
        value.text = strsep(&rest, ",");
        if (strcmp(value.text, "exit") == 0)
            plan->at_exit = true;
        else if (strcmp(value.text, "peak") == 0)
            plan->at_peak = true;
        else
            plan->interval_us = options_duration(value, "exit, peak or seconds");
    }
}

static void take_children(void *into, struct cli_value value)
{
    struct recorder *recorder = into;
    const char *which = value.text;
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

void recorder_parse(struct recorder *recorder, int argc, char **argv, const struct cli_option *own)
{
    struct run_options *run = &recorder->options;
    const struct cli_option waiting = {"--wait",
                                       "Wait for processes that outlive the first, such as daemons",
                                       .flag = &run->waits_for_all};
    const struct cli_option options[] = {
        {"-o, --output FILE",
         "Where the recording goes (default: PROG.PID.dowse). Descendants write FILE.PID. %p is "
         "the process ID, %q{VAR} a variable",
         .text = &run->output},
        {"-q, --quiet", "Print only warnings, and no summary", .flag = &recorder->quiet},
        {.group = own},
        {"--debug-dir FOLDER", "Also look here for separate debug files",
         .list = &run->debug_folders},
        recorder->attach ? (struct cli_option){0} : waiting,
        {0}};
    options_parse(recorder->command, argc, argv, options);
}

static void take_cast(void *casts, struct cli_value value)
{
    cli_check_usage(value.command, types_check_cast(value.text));
    text_vector_push(casts, value.text);
}

struct cli_option recorder_cast_option(struct text_vector *casts)
{
    return (struct cli_option){"--cast TYPE.FIELD=TYPE",
                               "Say what a void * points to, for snapshots. May be repeated",
                               .take = take_cast, .into = casts};
}

void recorder_parse_for_heap(struct recorder *recorder, int argc, char **argv,
                             const struct cli_option *own)
{
    struct run_options *run = &recorder->options;
    const struct cli_option children = {
        "--children WHICH",
        "Which other processes to record: all (the default), none, or those whose program's name "
        "matches a regular expression",
        .take = take_children, .into = recorder};
    const struct cli_option options[] = {
        {.group = own},
        {"--depth N", "Keep N frames of each stack (default 128, at most 4096)",
         .count = &run->depth_limit, .least = 1, .most = LEDGER_DEPTH_MAX},
        {"--error-exitcode N",
         "Exit with N if any process has an error or a definite leak, or if something could not be "
         "checked",
         .count = &recorder->error_exitcode, .most = 255},
        {"--allow-unchecked", "With that, do not fail just because something could not be checked",
         .flag = &recorder->allows_unchecked},
        {"--errors-for-leak-kinds KINDS",
         "Which leaks count for that: all, none, or a list of definite, indirect, possible and "
         "reachable",
         .take = recorder_take_leak_kinds, .into = &recorder->failing_leak_kinds},
        {"--suppressions FILE",
         "Hide what the entries match: Valgrind's or LeakSanitizer's. May be repeated",
         .take = recorder_take_suppressions, .into = &run->suppressions},
        {"--gen-suppressions[=yes]", "Print an entry that would hide each thing that was reported",
         .take = recorder_take_generation, .into = &recorder->generates_suppressions},
        {"--keep-leftovers", "Leave old contents in new blocks; stale pointers may hide leaks",
         .flag = &run->keep_leftovers},
        {"--snapshot WHEN",
         "Keep the heap graph too, for 'dowse why' and 'dowse holders': at exit, at the peak, or "
         "every so many seconds. May be repeated",
         .take = take_moments, .into = &run->snapshots},
        {"--contents", "Keep the objects' bytes in each snapshot",
         .flag = &run->snapshots.options.keeps_data},
        recorder_cast_option(&run->snapshots.options.casts),
        recorder->attach ? (struct cli_option){0} : children,
        {0}};
    recorder_parse(recorder, argc, argv, options);
}

void recorder_parse_for_tracker(struct recorder *recorder, int argc, char **argv,
                                const struct cli_option *own)
{
    const struct cli_option options[] = {
        {.group = own},
        {"--sample BYTES",
         "Record about one block in every BYTES, such as 512k, and estimate the rest. It costs "
         "almost nothing, and has no leak check",
         .bytes = &recorder->options.sample_bytes, .least = 1, .most = 1U << 30},
        {"--export-every SECONDS", "Write the profile so far to FILE.NUMBER.pprof at intervals",
         .duration_us = &recorder->options.export_interval_us},
        {0}};
    recorder_parse_for_heap(recorder, argc, argv, options);
    if (recorder->options.sample_bytes && recorder->error_exitcode)
        cli_usage_error(recorder->command,
                        "--error-exitcode needs a leak check, which --sample rules out");
}

struct run_verdict {
    struct recorder *recorder;
    struct map own_failing_kinds;    /* by process, where a client request has changed them */
    struct process_tree descendants; /* printed after the first process's summary */
    struct entry_writer entries;
    struct gaps descendants_gaps; /* printed last, since many may have one reason */
    bool has_errors, has_gaps, has_unsaved;
    size_t errors_told;
    bool has_unclean; /* a process so far has an error, a leak or a gap */
};

static unsigned failing_kinds_of(const struct run_verdict *verdict,
                                 const struct recording *recording)
{
    uint32_t own = map_find(&verdict->own_failing_kinds, recording->process.pid, 0);
    return own == NO_INDEX ? verdict->recorder->failing_leak_kinds : own;
}

static void write_entries(struct run_verdict *verdict, const struct recording *recording)
{
    VECTOR_EACH (leak, &recording->leaks)
        if (leak->kind != LEAK_REACHABLE || verdict->recorder->failing_leak_kinds >> leak->kind & 1)
            entry_writer_add(&verdict->entries, recording, finding_of_leak(recording, leak));
}

static void note_findings(struct run_verdict *verdict, const struct recording *recording)
{
    VECTOR_EACH (leak, &recording->leaks) {
        verdict->has_errors |= failing_kinds_of(verdict, recording) >> leak->kind & 1;
        verdict->has_unclean |= leak->kind != LEAK_REACHABLE;
    }
    verdict->has_errors |= recording->errors.count > 0;
    verdict->has_gaps |= !verdict_is_complete(recording);
    verdict->has_unclean |= recording->errors.count || verdict->has_gaps;
}

static void take_result(void *context, const struct run_result *result)
{
    struct run_verdict *verdict = context;
    struct report_style style = {.colour = cli_wants_colour(stderr), .path = result->path};
    if (!result->is_first) {
        gaps_add_recording(&verdict->descendants_gaps, result->recording, WAIVE_NOTHING);
        style.omits_gaps = true;
    } else if (verdict->has_unclean || verdict->errors_told > result->recording->errors.count) {
        style.verdict_limit = "in this process's recording";
    }
    note_findings(verdict, result->recording);
    if (verdict->recorder->quiet)
        summary_print_warnings(stderr, result->recording, &style);
    else if (result->is_first)
        summary_print(stderr, result->recording, &style);
    else
        process_tree_add(&verdict->descendants, result->recording, &style);
    if (verdict->recorder->generates_suppressions)
        write_entries(verdict, result->recording);
    if (result->failure)
        fprintf(stderr, "dowse: %s\n", result->failure);
    verdict->has_unsaved |= result->failure != NULL;
}

/* The error counts from here on, since no recording may keep it: an exec starts a new one. */
static void print_error(void *context, const struct recording *recording)
{
    struct run_verdict *verdict = context;
    verdict->has_errors = true;
    verdict->errors_told++;
    errors_print_as_found(stderr, recording,
                          &(struct report_style){.colour = cli_wants_colour(stderr)});
    if (verdict->recorder->generates_suppressions)
        entry_writer_add(&verdict->entries, recording,
                         finding_of_error(recording, recording->errors.items));
}

static void print_message(void *context, const struct client_message *message)
{
    (void)context;
    requests_text_print_message(stderr, message,
                                &(struct report_style){.colour = cli_wants_colour(stderr)});
}

/* A harness may count after each of its tests, so -q leaves out the checks that only count. */
static uint64_t print_leaks(void *context, const struct leak_inquiry *inquiry)
{
    struct run_verdict *verdict = context;
    if (inquiry->is_quick && verdict->recorder->quiet)
        return 0;
    uint64_t count =
        requests_text_print_leaks(stderr, inquiry, failing_kinds_of(verdict, inquiry->recording),
                                  &(struct report_style){.colour = cli_wants_colour(stderr)});
    verdict->has_errors |= count > 0;
    verdict->has_unclean |= count > 0;
    return count;
}

/* Of Valgrind's flags, those about its own text have nothing to change here. */
static bool change_option(void *context, struct option_change *change)
{
    struct run_verdict *verdict = context;
    struct valgrind_options options = {
        *verdict->recorder, &memcheck_tool, .follows_execs = true,
        .style = {.leak_check = LEAK_CHECK_FULL,
                  .failing_kinds = failing_kinds_of(verdict, change->recording)}};
    options.recorder.options.check = change->check;
    AUTO(error_destroy) struct error *error = valgrind_change_flag(&options, change->text);
    change->check = options.recorder.options.check;
    verdict->recorder->options.suppressions = options.recorder.options.suppressions;
    verdict->recorder->options.ignored_conventions = options.recorder.options.ignored_conventions;
    unsigned kinds = options.style.failing_kinds & ((1U << LEAK_KIND_COUNT) - 1);
    uint32_t pid = change->recording->process.pid;
    map_intern(&verdict->own_failing_kinds, pid, 0, 0);
    map_probe(&verdict->own_failing_kinds, pid, 0)->value_plus_one =
        1 + (options.style.leak_check == LEAK_CHECK_FULL ? kinds : 0);
    strings_deinit(&options.words);
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (error) {
        text_append_safe(&text, error->message);
        fprintf(stderr, "dowse: %s.\n", buffer_text(&text));
    }
    return !error || error->code != ENOTSUP;
}

static void print_warning(void *context, const char *sentence)
{
    (void)context;
    fprintf(stderr, "dowse: %s\n", sentence);
}

bool recorder_fails(const struct recorder *recorder, bool has_errors, bool has_gaps)
{
    return recorder->error_exitcode && (has_errors || (has_gaps && !recorder->allows_unchecked));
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
    if ((plan->options.keeps_data || plan->options.casts.count) && !plan->at_exit &&
        !plan->at_peak && !plan->interval_us)
        cli_usage_error(recorder->command, "%s needs --snapshot",
                        plan->options.keeps_data ? "--contents" : "--cast");
    struct run_verdict verdict = {.recorder = recorder, .entries = {.out = stderr}};
    recorder->options.command = argv + optind;
    recorder->options.on_result = take_result;
    recorder->options.on_warning = print_warning;
    recorder->options.on_error = print_error;
    recorder->options.on_message = print_message;
    recorder->options.on_leaks = print_leaks;
    recorder->options.on_option = change_option;
    recorder->options.context = &verdict;
    setvbuf(stderr, NULL, _IOLBF, 0);
    struct run_outcome outcome = {0};
    struct error *error = recorder->attach ? attach_run(recorder->attach, &recorder->options)
                                           : run_program(&recorder->options, &outcome);
    process_tree_print(stderr, &verdict.descendants);
    page_print_gaps(stderr, &verdict.descendants_gaps, cli_wants_colour(stderr));
    process_tree_deinit(&verdict.descendants);
    gaps_deinit(&verdict.descendants_gaps);
    entry_writer_deinit(&verdict.entries);
    map_deinit(&verdict.own_failing_kinds);
    suppressions_deinit(&recorder->options.suppressions);
    if (recorder->options.children)
        regfree(&recorder->children);
    text_vector_deinit(&recorder->options.debug_folders);
    collection_plan_deinit(&recorder->options.collection);
    if (outcome.could_not_run)
        return recorder_could_not_run(error);
    if (error)
        return cli_finish(error);
    if (WIFSIGNALED(outcome.wait_status))
        return recorder_end_as(outcome.wait_status);
    if (recorder_fails(recorder, verdict.has_errors, verdict.has_gaps))
        return recorder->error_exitcode;
    return WEXITSTATUS(outcome.wait_status) ? WEXITSTATUS(outcome.wait_status)
                                            : verdict.has_unsaved;
}
