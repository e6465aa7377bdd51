/* --tool=callgrind */
#include "formats/export/callgrind.h"

#include <sys/stat.h>

#include "cli/simulating.h"
#include "cli/valgrind/tool.h"
#include "formats/valgrind/valgrind_events.h"
#include "recording/output.h"

enum system_time {
    SYSTEM_TIME_NONE,
    SYSTEM_TIME_YES, /* as the next */
    SYSTEM_TIME_MS,
    SYSTEM_TIME_US,
    SYSTEM_TIME_NS
};

struct callgrind_settings {
    const char *pattern;
    struct callgrind_style style;
    bool collects_at_start, instruments_at_start, combines_dumps, skips_stubs;
    bool collects_jumps, collects_atomics;
    unsigned system_time;
    struct simulation_request simulation;
};

/* dowse never splits a function by its callers or by the depth of its recursion. */
static const char *const harmless[] = {
    "--separate-callers=0",  "--separate-recs=1", "--separate-recs=2", /* Callgrind's default */
    "--skip-direct-rec=yes", "--simulate-wb=no",  "--simulate-hwpref=no", "--cacheuse=no", NULL};

static const struct valgrind_refusal refusals[] = {
    {"--separate-callers*",
     "A function has one row. Without the flag, the file still has what each of "
     "its callers spent in it, and --toggle-collect=CALLER counts only that"},
    {"--separate-recs*",
     "A function has one row, however deep its recursion. Give --separate-recs=1"},
    {"--skip-direct-rec", "Recursive calls are never counted twice. Give --skip-direct-rec=yes"},
    {"--fn-skip", "To leave out a function and all that it calls, give --toggle-collect=NAME and "
                  "then --collect-atstart=yes"},
    {"--simulate-wb", "Write-backs are not simulated. --cache-sim=yes counts the writes that miss"},
    {"--simulate-hwpref",
     "No prefetcher is simulated. --cache-sim=yes counts the misses without one"},
    {"--cacheuse", "'dowse calls --cache-by-site' shows which fields miss, and 'dowse usage' which "
                   "are never used"},
    {0},
};

/* As in Callgrind, a later --collect-atstart=yes undoes this. */
static void take_toggle(void *collects_at_start, struct cli_value value)
{
    (void)value;
    *(bool *)collects_at_start = false;
}

static const struct cli_option *callgrind_flags(struct valgrind_options *options)
{
    static const char *const times[] = {"no", "yes", "msec", "usec", "nsec", NULL};
    struct callgrind_settings *own = options->own;
    struct collection_plan *plan = &options->recorder.options.collection;
    struct callgrind_style *style = &own->style;
    own->pattern = "callgrind.out.%p";
    own->collects_at_start = own->instruments_at_start = own->skips_stubs = true;
    style->shows_lines = style->compresses_names = style->compresses_positions = true;
    style->has_valgrinds_names = true;
    const struct cli_option table[] = {
        {"--callgrind-out-file=FILE", "Callgrind: where the profile goes", .text = &own->pattern},
        {"--dump-line=no", "Leave out the lines", .yes_or_no = &style->shows_lines},
        {"--dump-instr=yes", "Give each instruction's address",
         .yes_or_no = &style->shows_instructions},
        {"--compress-strings=no", "Write each name in full", .yes_or_no = &style->compresses_names},
        {"--compress-pos=no", "Write each line and address in full",
         .yes_or_no = &style->compresses_positions},
        {"--combine-dumps=yes", "Put all dumps in one file", .yes_or_no = &own->combines_dumps},
        {"--dump-every-bb=N", "Dump after each N basic blocks",
         .long_count = &plan->options.dump_every, .most = INT64_MAX},
        {"--dump-before=NAME", "Dump when this function is entered",
         .list = &plan->functions[TRIGGER_DUMP_BEFORE]},
        {"--zero-before=NAME", "Zero the counts then",
         .list = &plan->functions[TRIGGER_ZERO_BEFORE]},
        {"--dump-after=NAME", "Dump when it returns", .list = &plan->functions[TRIGGER_DUMP_AFTER]},
        {"--instr-atstart=no", "Count only after CALLGRIND_START_INSTRUMENTATION",
         .yes_or_no = &own->instruments_at_start},
        {"--collect-atstart=no", "Count in a thread only once it is toggled",
         .yes_or_no = &own->collects_at_start},
        {"--toggle-collect=NAME", "Toggle at this function's entry and return",
         .list = &plan->functions[TRIGGER_TOGGLE], .take = take_toggle,
         .into = &own->collects_at_start},
        {"--collect-jumps=yes", "Count the jumps", .yes_or_no = &own->collects_jumps},
        {"--trace-jump=yes", "The same", .yes_or_no = &own->collects_jumps},
        {"--collect-bus=yes", "Count the atomic instructions", .yes_or_no = &own->collects_atomics},
        {"--collect-systime=UNIT", "Count and time the system calls: msec, usec or nsec",
         .choice = &own->system_time, .choices = times},
        {"--separate-threads=yes", "Give each thread a file",
         .yes_or_no = &plan->separates_threads},
        {"--skip-plt=no", "Take each stub in .plt for a function", .yes_or_no = &own->skips_stubs},
        SIMULATING_VALGRIND_FLAGS(&own->simulation),
        {"--simulate-cache=yes", "As --cache-sim", .yes_or_no = &own->simulation.caches},
        {0}};
    return valgrind_keep_flags(options, table, sizeof table);
}

static struct error *write_whole(const char *path, const struct recording *recording,
                                 const struct callgrind_style *style)
{
    AUTO(output_destroy) struct output *output = NULL;
    struct error *error = output_open(path, &output);
    if (!error && recording)
        callgrind_write_styled(output_stream(output), recording, style);
    return error ?: output_commit(output);
}

static struct error *append(const char *path, const struct recording *recording,
                            const struct callgrind_style *style)
{
    FILE *out = fopen(path, "ae");
    if (out)
        callgrind_write_styled(out, recording, style);
    return out && (ferror(out) | fclose(out)) == 0 ? NULL : error_errno("cannot write %s", path);
}

/* A device or a pipe gets every part itself. */
static bool is_device(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

/* A dump has its number after the name, and then comes the thread's, if each has a file. The plain
 * name is there in any case. */
static struct error *write_part(const void *context, const struct recording *recording)
{
    const struct valgrind_options *options = context;
    const struct callgrind_settings *own = options->own;
    const struct cost_part *part = &recording->costs.part;
    AUTO(free) char *base = NULL;
    struct error *error = valgrind_name_file(own->pattern, recording, &base);
    if (error)
        return error;
    bool is_apart = options->recorder.options.collection.separates_threads;
    bool is_one_file = own->combines_dumps || is_device(base);
    if (!is_one_file && (is_apart || part->cause) && !part->dumps_before)
        error = write_whole(base, NULL, NULL);
    struct range threads = {0, is_apart ? max_u64(recording->threads.count, 1) : 1};
    if (part->is_of_one_thread)
        threads = range_at(part->thread, part->thread < recording->threads.count);
    for (uint32_t thread = threads.start; thread < threads.end && !error; thread++) {
        struct callgrind_style style = own->style;
        style.thread = is_apart ? thread : NO_INDEX;
        style.continues = is_one_file && (part->dumps_before || thread > threads.start);
        SCOPED(buffer_deinit) struct buffer path = {0};
        buffer_format(&path, "%s", base);
        if (!is_one_file && part->cause)
            buffer_format(&path, ".%u", part->dumps_before + 1);
        if (!is_one_file && is_apart)
            buffer_format(&path, "-%02u", thread + 1);
        error = (style.continues ? append : write_whole)(buffer_text(&path), recording, &style);
    }
    return error;
}

static void callgrind_settle(struct valgrind_options *options)
{
    static const struct {
        uint32_t ns;
        const char *name;
    } units[] = {[SYSTEM_TIME_YES] = {1000000, "ms"}, {1000000, "ms"}, {1000, "us"}, {1, "ns"}};
    struct callgrind_settings *own = options->own;
    struct collection_plan *plan = &options->recorder.options.collection;
    own->style.shows_lines |= !own->style.shows_instructions;
    own->style.time_unit = units[own->system_time].name;
    own->style.extras = own->collects_jumps << EXTRA_JUMPS | own->collects_atomics << EXTRA_ATOMICS;
    if (own->system_time != SYSTEM_TIME_NONE)
        own->style.extras |= 1 << EXTRA_SYSTEM_CALLS | 1 << EXTRA_SYSTEM_TIME;
    if (own->system_time == SYSTEM_TIME_NS)
        own->style.extras |= 1 << EXTRA_SYSTEM_PROCESSOR_TIME;
    plan->options.extras = own->style.extras;
    plan->options.tick_ns = units[own->system_time].ns;
    plan->options.starts_paused = !own->collects_at_start;
    plan->options.starts_stopped = !own->instruments_at_start;
    plan->options.stubs_are_functions = !own->skips_stubs;
    plan->matches_as_callgrind = true;
    plan->write_part = write_part;
    plan->context = options;
    options->recorder.options.calls.updates_are_writes = true;
    simulating_settle(&own->simulation, &options->recorder.options);
}

/* The totals are those of all the dumps. */
static void write_summary(const struct valgrind_log *log, const struct callgrind_style *style)
{
    const struct costs *costs = &log->recording->costs;
    struct cost_part all = costs->part;
    cost_part_add(&all, costs);
    AUTO(free) char *text = NULL;
    size_t bytes;
    FILE *words = open_memstream(&text, &bytes);
    if (!words)
        return;
    callgrind_write_event_names(words, costs, style);
    int names_bytes = (int)ftell(words);
    callgrind_write_figures(words, costs, style, &all.dumped);
    fclose(words);
    valgrind_log_line(log, "Events    :%.*s", names_bytes, text);
    valgrind_log_line(log, "Collected :%s", text + names_bytes);
    valgrind_log_blank(log);
    valgrind_log_events(log, &all.dumped.events, LAYOUT_OF_CALLGRIND);
}

static struct error *callgrind_report(const struct valgrind_options *options,
                                      const struct valgrind_log *log)
{
    const struct callgrind_settings *own = options->own;
    if (valgrind_log_begin_closing(log) && log->recording->costs.are_counted)
        write_summary(log, &own->style);
    return write_part(options, log->recording);
}

const struct valgrind_tool callgrind_tool = {
    .name = "callgrind",
    .probe = "calls",
    .own_bytes = sizeof(struct callgrind_settings),
    .flags = callgrind_flags,
    .harmless = harmless,
    .refusals = refusals,
    .settle = callgrind_settle,
    .report = callgrind_report,
};
