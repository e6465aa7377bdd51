/* dowse export */
#include <unistd.h>

#include "analysis/census/series_bands.h"
#include "analysis/sites/totals.h"
#include "cli/cli.h"
#include "cli/inspecting.h"
#include "formats/export/export.h"
#include "formats/valgrind/valgrind_xml.h"
#include "recording/output.h"
#include "report/profile/summary.h"

enum weight {
    WEIGHT_PEAK,
    WEIGHT_TOTAL,
    WEIGHT_END,
    WEIGHT_ALLOCATIONS,
    WEIGHT_LOST
};

struct export_request {
    struct reading reading;
    enum weight weight;
    const char *key; /* of --by, or NULL */
    FILE *out;
};

enum export_need {
    NEED_PROFILE,
    NEED_FINDINGS,
    NEED_COSTS,
    NEED_TIME,
    NEED_SNAPSHOT
};

struct export_format {
    const char *name;
    enum export_need need;
    /** One of these two is set. */
    void (*write)(FILE *out, const struct recording *recording);
    struct error *(*write_chosen)(struct export_request *export);
};

/* NULL if the recording has what is needed. Else what it lacks, and how to get it. */
static const char *lack_of(const struct recording *recording, enum export_need need)
{
    if (need == NEED_PROFILE && !recording_has_profile(recording))
        return "no allocation sites: 'dowse run -- PROGRAM' records them";
    /* A check that failed is a finding too. */
    if (need == NEED_FINDINGS && !recording->leaks_checked && !recording->errors_checked &&
        !unchecked_lacks_leak_check(recording))
        return "no check for leaks or errors: 'dowse check -- PROGRAM' records both";
    if (need == NEED_COSTS && !recording->costs.are_counted)
        return "no instruction counts: 'dowse calls -- PROGRAM' records them";
    if (need == NEED_TIME && recording->shares.count)
        return "the sums of several processes, with no one course in time: export one's own file";
    if (need == NEED_TIME && !recording->series.censuses.count && !recording->timeline.count)
        return "no heap over time: 'dowse run -- PROGRAM' or 'dowse watch PID' records it";
    if (need == NEED_SNAPSHOT && !recording->snapshots.count)
        return "no heap snapshot: 'dowse snapshot PID' or 'dowse run --snapshot exit -- PROGRAM' "
               "records one";
    return NULL;
}

static struct error *write_heapsnapshot(struct export_request *export)
{
    struct inspection *inspection = &export->reading.inspection;
    struct error *error = inspecting_open(&export->reading, SNAPSHOT_POINTERS | SNAPSHOT_LABELS);
    if (error || (error = inspection_prepare(inspection, 0, FIELD_BIT(FIELD_LEAK))))
        return error;
    progress_end();
    heapsnapshot_write(export->out, inspection);
    return NULL;
}

static struct error *write_folded(struct export_request *export)
{
    static const enum measure measures[] = {[WEIGHT_PEAK] = MEASURE_PEAK,
                                            [WEIGHT_TOTAL] = MEASURE_TOTAL,
                                            [WEIGHT_END] = MEASURE_END,
                                            [WEIGHT_ALLOCATIONS] = MEASURE_ALLOCATIONS};
    const struct recording *recording = export->reading.recording;
    if (export->weight == WEIGHT_LOST && !recording->leaks_checked)
        return error_new("%s has no leak check: 'dowse run -- PROGRAM' makes one when the program "
                         "ends",
                         export->reading.style.path);
    AUTO(free) struct amount *lost = totals_lost_by_site(recording);
    AUTO(free) uint64_t *weights = NEW_ARRAY(uint64_t, recording->sites.count);
    for (size_t i = 0; i < recording->sites.count; i++)
        weights[i] = export->weight == WEIGHT_LOST
                         ? lost[i].bytes
                         : measure_of(&recording->sites.items[i], measures[export->weight]);
    folded_write(export->out, recording, weights);
    return NULL;
}

static struct error *write_hp(struct export_request *export)
{
    const struct series *series = &export->reading.recording->series;
    enum band_key key = BAND_TYPE;
    struct error *error =
        series->censuses.count ? series_choose_key(series, export->key, &key) : NULL;
    if (!series->censuses.count && export->key)
        return error_new("--by needs censuses, as 'dowse watch' takes them");
    if (!error)
        hp_export_write(export->out, export->reading.recording, key);
    return error;
}

static const struct export_format formats[] = {
    {"cachegrind", NEED_COSTS, .write = cachegrind_write},
    {"callgrind", NEED_COSTS, .write = callgrind_write},
    {"dhat", NEED_PROFILE, .write = dhat_write},
    {"folded", NEED_PROFILE, .write_chosen = write_folded},
    {"heapsnapshot", NEED_SNAPSHOT, .write_chosen = write_heapsnapshot},
    {"hp", NEED_TIME, .write_chosen = write_hp},
    {"massif", NEED_TIME, .write = massif_write},
    {"pprof", NEED_PROFILE, .write = pprof_write},
    {"sarif", NEED_FINDINGS, .write = sarif_write},
    {"valgrind-xml", NEED_FINDINGS, .write = valgrind_xml_write},
};

static struct error *write_format(struct export_request *export, const struct export_format *format,
                                  const char *path)
{
    /* Not every format has a place for them. */
    summary_print_warnings(stderr, export->reading.recording, &(struct report_style){0});
    const char *lack = lack_of(export->reading.recording, format->need);
    if (lack)
        return error_new("cannot export %s: %s has %s", format->name, export->reading.style.path,
                         lack);
    AUTO(output_destroy) struct output *output = NULL;
    struct error *error = NULL;
    if (path && ((error = reading_check_output(&export->reading, path)) ||
                 (error = output_open(path, &output))))
        return error;
    export->out = output ? output_stream(output) : stdout;
    if (format->write)
        format->write(export->out, export->reading.recording);
    else
        error = format->write_chosen(export);
    return error || !output ? error : output_commit(output);
}

static int export_main(int argc, char **argv)
{
    static const char *const weights[] = {"peak", "total", "end", "allocations", "lost", NULL};
    struct export_request export = {.reading = {&export_command, .takes_ghc_profiles = true}};
    const char *names[ARRAY_COUNT(formats) + 1] = {0}, *path = NULL;
    for (size_t i = 0; i < ARRAY_COUNT(formats); i++)
        names[i] = formats[i].name;
    unsigned chosen = NO_INDEX;
    bool has_weight = false;
    const struct cli_option options[] = {
        {"--format NAME", "One of the formats above", .choice = &chosen, .choices = names},
        {"-o, --output OUT", "Where to write; standard output without it", .text = &path},
        {"--measure MEASURE",
         "For folded: peak (the default), total, end or lost bytes, or allocations",
         .flag = &has_weight, .choice = &export.weight, .choices = weights},
        {"--by KEY", "For hp: what tells bands apart, as in 'dowse census'", .text = &export.key},
        reading_process_option(&export.reading),
        reading_allocator_option(&export.reading),
        reading_mine_option(&export.reading),
        {0}};
    options_parse(&export_command, argc, argv, options);
    if (chosen == NO_INDEX)
        cli_usage_error(&export_command, "choose a --format");
    const struct export_format *format = &formats[chosen];
    if (has_weight && format->write_chosen != write_folded)
        cli_usage_error(&export_command, "--measure is for --format folded");
    if (export.key && format->write_chosen != write_hp)
        cli_usage_error(&export_command, "--by is for --format hp");
    if (!path && format->write == pprof_write && isatty(STDOUT_FILENO))
        cli_usage_error(&export_command, "pprof's format is not text: name a file with -o");
    struct error *error =
        reading_open(&export.reading, argc, argv) ?: write_format(&export, format, path);
    reading_deinit(&export.reading);
    return cli_finish(error);
}

const struct command export_command = {
    .name = "export",
    .summary = "Write a recording in the format of another tool",
    .help =
        "Usage: dowse export FILE --format NAME [-o OUT] [OPTIONS]\n\n"
        "Formats, and what opens them:\n"
        "  cachegrind     cg_annotate, cg_diff\n"
        "  callgrind      callgrind_annotate, KCachegrind\n"
        "  dhat           Valgrind's dh_view.html\n"
        "  folded         flamegraph.pl, inferno, speedscope\n"
        "  heapsnapshot   The Memory panel of Chromium's DevTools; FILE@2 is the second snapshot\n"
        "  hp             GHC's hp2ps\n"
        "  massif         ms_print, massif-visualizer\n"
        "  pprof          go tool pprof\n"
        "  sarif          Code scanning services: errors and leaks\n"
        "  valgrind-xml   IDEs and CI plug-ins that read Memcheck's XML\n",
    .examples =
        "  dowse export server.dowse --format pprof -o heap.pb.gz\n"
        "  dowse export server.dowse --format folded --measure lost | flamegraph.pl >lost.svg\n",
    .main = export_main,
};
