/* --tool=cachegrind */
#include "cli/simulating.h"
#include "cli/valgrind/tool.h"
#include "formats/export/export.h"
#include "formats/valgrind/valgrind_events.h"

struct cachegrind_settings {
    const char *pattern;
    bool instruments_at_start;
    struct simulation_request simulation;
};

static const struct cli_option *cachegrind_flags(struct valgrind_options *options)
{
    struct cachegrind_settings *own = options->own;
    own->pattern = "cachegrind.out.%p";
    own->instruments_at_start = true;
    const struct cli_option table[] = {
        {"--cachegrind-out-file=FILE", "Cachegrind: where the profile goes", .text = &own->pattern},
        {"--instr-at-start=no", "Count only after CACHEGRIND_START_INSTRUMENTATION",
         .yes_or_no = &own->instruments_at_start},
        SIMULATING_VALGRIND_FLAGS(&own->simulation),
        {0}};
    return valgrind_keep_flags(options, table, sizeof table);
}

static void cachegrind_settle(struct valgrind_options *options)
{
    const struct cachegrind_settings *own = options->own;
    struct collection_options *collection = &options->recorder.options.collection.options;
    collection->stubs_are_functions = collection->omits_calls = true;
    collection->starts_stopped = !own->instruments_at_start;
    simulating_settle(&own->simulation, &options->recorder.options);
}

static struct error *cachegrind_report(const struct valgrind_options *options,
                                       const struct valgrind_log *log)
{
    const struct cachegrind_settings *own = options->own;
    struct event_counts totals = costs_totals(&log->recording->costs);
    if (valgrind_log_begin_closing(log) && log->recording->costs.are_counted)
        valgrind_log_events(log, &totals, LAYOUT_OF_CACHEGRIND);
    return valgrind_export(own->pattern, log->recording, cachegrind_write_as_valgrind);
}

const struct valgrind_tool cachegrind_tool = {
    .name = "cachegrind",
    .probe = "calls",
    .own_bytes = sizeof(struct cachegrind_settings),
    .flags = cachegrind_flags,
    .settle = cachegrind_settle,
    .report = cachegrind_report,
};
