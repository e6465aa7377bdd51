#include "cli/reading.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/census/series_bands.h"
#include "analysis/graph/ignored_edges.h"
#include "analysis/merge/merge.h"
#include "analysis/sites/provenance.h"
#include "capture/run/live.h"
#include "cli/cli.h"
#include "formats/load.h"
#include "recording/file.h"
#include "recording/output.h"
#include "report/profile/recording_json.h"

struct cli_option reading_by_option(struct reading *reading, const char *help)
{
    static const char *const grains[] = {"stack", "function", "line", "module", NULL};
    return (struct cli_option){"--by KEY",
                               help ?: "Group by stack (the default), function, line or module",
                               .choice = &reading->grouping.grain, .choices = grains};
}

struct cli_option reading_depth_option(struct reading *reading, const char *help)
{
    return (struct cli_option){"--depth N", help ?: "Group by N frames, from the site outwards",
                               .count = &reading->grouping.depth, .least = 1, .most = INT32_MAX};
}

static void take_filter(void *into, struct cli_value value)
{
    struct filter **filter = into;
    if (*filter)
        cli_usage_error(value.command, "give --where once, and join filters with 'and' or 'or'");
    cli_check_usage(value.command, filter_parse(value.text, filter));
}

struct cli_option reading_where_option(struct reading *reading, const char *help)
{
    return (struct cli_option){
        "--where FILTER", help ?: "Only what matches, such as 'site ~ parse and not thread = 1'",
        .take = take_filter, .into = &reading->filter};
}

static void take_limit(void *limit, struct cli_value value)
{
    *(size_t *)limit =
        strcmp(value.text, "all") == 0 ? SIZE_MAX : options_count(value, 0, UINT32_MAX);
}

struct cli_option reading_limit_option(struct reading *reading, const char *help)
{
    return (struct cli_option){
        "--limit N|all", help ?: "Show the N largest; JSON is complete without it",
        .flag = &reading->has_limit, .take = take_limit, .into = &reading->limit};
}

struct cli_option reading_snapshot_option(struct reading *reading)
{
    return (struct cli_option){"--snapshot N",
                               "Which of several: a number, first, last, peak or exit; also FILE@N",
                               .text = &reading->snapshot_option};
}

struct cli_option reading_process_option(struct reading *reading)
{
    return (struct cli_option){"--process WHICH",
                               "In a merged recording, one process: its rank, file or ID",
                               .text = &reading->style.process};
}

static void take_ignored_edge(void *ignored_edges, struct cli_value value)
{
    cli_check_usage(value.command, ignored_edges_check(value.text));
    text_vector_push(ignored_edges, value.text);
}

struct cli_option reading_ignore_option(struct text_vector *ignored_edges)
{
    return (struct cli_option){"--ignore-edge TYPE.FIELD",
                               "Do not follow that pointer; may be repeated",
                               .take = take_ignored_edge, .into = ignored_edges};
}

struct cli_option reading_allocator_option(struct reading *reading)
{
    return (struct cli_option){
        "--alloc-fn NAME", "A wrapper of the allocator: its callers are the sites; may be repeated",
        .list = &reading->choices.allocators};
}

struct cli_option reading_mine_option(struct reading *reading)
{
    return (struct cli_option){
        "--mine PATTERN", "A module, crate, package or folder that is your own; may be repeated",
        .list = &reading->choices.mine};
}

struct reading reading_copy_options(const struct reading *reading)
{
    struct reading copy = *reading;
    copy.choices = (struct code_choices){0};
    text_vector_push_all(&copy.choices.allocators, &reading->choices.allocators);
    text_vector_push_all(&copy.choices.mine, &reading->choices.mine);
    return copy;
}

void reading_apply_choices(struct reading *reading)
{
    provenance_choose(reading->recording, &reading->choices.allocators, &reading->choices.mine);
}

void reading_parse(struct reading *reading, int argc, char **argv, const struct cli_option *own)
{
    const struct cli_option options[] = {
        {.group = own},
        reading_process_option(reading),
        reading_allocator_option(reading),
        reading_mine_option(reading),
        {"--all-frames", "Show runtime and allocator frames, and whole names and paths",
         .flag = &reading->style.all_frames},
        {"--json", "Print JSON", .flag = &reading->json},
        {0}};
    options_parse(reading->command, argc, argv, options);
}

static struct error *choose_snapshot(struct reading *reading, const char *choice)
{
    const struct snapshot_vector *snapshots = &reading->recording->snapshots;
    reading->snapshot = snapshots->count - 1;
    reading->chose_snapshot = choice;
    for (size_t i = snapshots->count; choice && i--;) {
        uint32_t cause = snapshots->items[i].cause;
        if (strcmp(choice, text_phrase("%zu", i + 1).text) == 0 ||
            strcasecmp(choice, "last") == 0 || (i == 0 && strcasecmp(choice, "first") == 0) ||
            (cause == SNAPSHOT_PEAK && strcasecmp(choice, "peak") == 0) ||
            (cause == SNAPSHOT_EXIT && strcasecmp(choice, "exit") == 0)) {
            reading->snapshot = i;
            return NULL;
        }
    }
    if (!choice)
        return NULL;
    return error_new("%s has no snapshot '%s': it has %zu%s", reading->file, choice,
                     snapshots->count, snapshots->count ? ", numbered from 1" : "");
}

static struct error *choose_census(struct reading *reading, const char *choice)
{
    const struct series *series = &reading->recording->series;
    size_t count = series->censuses.count;
    reading->chose_snapshot = choice;
    reading->snapshot = !choice || strcasecmp(choice, "last") == 0 ? count - 1
                        : strcasecmp(choice, "first") == 0         ? 0
                        : strcasecmp(choice, "peak") == 0          ? series_largest_census(series)
                        : cli_is_number(choice)                    ? strtoull(choice, NULL, 10) - 1
                                                                   : count;
    if (reading->snapshot < count)
        return NULL;
    return error_new("%s has no census '%s': it has %zu, numbered from 1", reading->file, choice,
                     count);
}

static struct error *choose_process(struct reading *reading, const char *which)
{
    uint32_t share;
    struct error *error = merge_find_share(reading->recording, which, &share);
    if (error)
        return error_context(error, "%s", reading->file);
    recording_destroy(TAKE(reading->recording));
    return recording_load_share(reading->file, share, &reading->recording);
}

struct error *reading_load(struct reading *reading, const char *operand)
{
    /* JSON runs to gigabytes, and stdio would write it a page at a time. */
    static char output_buffer[1 << 16];
    setvbuf(stdout, output_buffer, _IOFBF, sizeof output_buffer);
    const char *choice = reading->snapshot_option;
    char *file = reading->file = memory_string(operand), *mark = strrchr(file, '@');
    if (mark && !strchr(mark, '/') && access(file, F_OK) != 0) {
        *mark = '\0';
        if (access(file, F_OK) == 0)
            choice = mark + 1;
        else
            *mark = '@';
    }
    reading->operand = choice ? memory_format("%s@%s", file, choice) : memory_string(file);
    reading->style.path = reading->operand;
    reading->style.colour = cli_wants_colour(stdout);
    const char *name = reading->style.path;
    bool is_process = cli_is_number(name) && strlen(name) < 10 && access(name, F_OK) != 0;
    if (is_process && reading->takes_processes)
        return live_open(atoi(name), &reading->live);
    if (is_process)
        return error_new("there is no file %s, and 'dowse %s' reads no live process. If that is a "
                         "process's ID, 'dowse snapshot -o FILE %s' saves its heap first",
                         name, reading->command->name, name);
    struct error *error = load_recording_or_profile(file, &reading->recording);
    if (!error && reading->style.process)
        error = choose_process(reading, reading->style.process);
    if (!error && reading->ignored_edges.count && !reading->recording->snapshots.count)
        return error_new("%s has no heap snapshot, which --ignore-edge needs%s", file,
                         reading->recording->series.censuses.count
                             ? ": give the option to 'dowse watch' itself"
                             : "");
    if (!error)
        reading_apply_choices(reading);
    if (error || !reading->recording->series.censuses.count)
        return error ?: choose_snapshot(reading, choice);
    if (reading->takes_ghc_profiles)
        return choose_census(reading, choice);
    return error_new("%s is %s, which has only the sizes of bands over time. 'dowse %s' needs a "
                     "recording; 'dowse report', 'census' and 'diff' read this file",
                     file,
                     reading->recording->series.is_ghc_profile ? "a GHC heap profile"
                                                               : "from 'dowse watch'",
                     reading->command->name);
}

struct error *reading_check_output(const struct reading *reading, const char *path)
{
    struct stat input, output;
    if (stat(reading->file, &input) == 0 && stat(path, &output) == 0 && S_ISREG(input.st_mode) &&
        input.st_dev == output.st_dev && input.st_ino == output.st_ino)
        return error_new("%s is the file that is being read: name another output", path);
    return output_check(path);
}

struct error *reading_open(struct reading *reading, int argc, char **argv)
{
    if (optind == argc)
        cli_usage_error(reading->command, "name a recording; 'dowse run -- PROGRAM' makes one");
    if (optind + 1 < argc)
        cli_usage_error(reading->command, "takes one recording, and '%s' is a second",
                        argv[optind + 1]);
    return reading_load(reading, argv[optind]);
}

struct error *reading_catch_up(struct reading *reading)
{
    return reading->live ? live_record(reading->live, false, &reading->recording) : NULL;
}

void reading_bind_filter(struct reading *reading, uint32_t answerable)
{
    if (reading->filter)
        cli_check_usage(reading->command, matcher_create(reading->filter, reading->recording,
                                                         answerable, &reading->matcher));
}

bool reading_selects(const struct reading *reading, uint32_t site, struct amount amount,
                     uint64_t kind)
{
    if (!reading->matcher)
        return true;
    struct subject subject = {
        .site = site,
        .values = {
            [FIELD_BYTES] = amount.bytes, [FIELD_BLOCKS] = amount.blocks, [FIELD_LEAK] = kind}};
    return matcher_accepts(reading->matcher, &subject);
}

struct grouping reading_grouping(const struct reading *reading)
{
    struct grouping grouping = reading->grouping;
    grouping.joins_look_alikes = !reading->json;
    if (!grouping.depth)
        grouping.depth = grouping.grain == GRAIN_STACK ? WHOLE_STACK : 1;
    return grouping;
}

size_t reading_limit(const struct reading *reading, size_t for_text)
{
    return reading->has_limit ? reading->limit : reading->json ? SIZE_MAX : for_text;
}

void reading_count_series(const struct reading *reading, struct census *census)
{
    struct recording *recording = reading->recording;
    uint32_t fields = series_fields(&recording->series), lacking = census_fields(census) & ~fields;
    if (lacking) {
        SCOPED(buffer_deinit) struct buffer list = {0};
        for (enum field field = 0; field < FIELD_COUNT; field++)
            if (fields & FIELD_BIT(field))
                buffer_format(&list, "%s%s", list.count ? ", " : "", field_name(field));
        enum field field = __builtin_ctz(lacking);
        cli_usage_error(
            reading->command, "cannot group by '%s': the censuses in %s have only %s.\n%s",
            field_name(field), reading->file, buffer_text(&list),
            recording->series.is_ghc_profile ? "GHC keeps one key for each run: +RTS -hT, or after "
                                               "a build with -prof, -hc, -hd, -hy or -hb."
                                             : "Sites need 'dowse run', types -g, cost centres "
                                               "-prof, and a biography +RTS -hb.");
    }
    AUTO(free) bool *bands = NULL;
    cli_check_usage(reading->command, series_select_bands(recording, reading->filter, &bands));
    census_add_bands(census, recording, reading->snapshot, bands);
}

struct error *reading_require_event(const struct reading *reading, enum cost_event event)
{
    const struct costs *costs = &reading->recording->costs;
    if (!costs->are_counted)
        return error_new("%s has no instruction counts: 'dowse calls -- PROGRAM' records them",
                         reading->style.path);
    if (!simulation_counts(&costs->simulation, event))
        return error_new("%s has no counts of %s: 'dowse calls %s -- PROGRAM' records them",
                         reading->style.path, cost_event_names[event],
                         event < EVENT_BC ? "--cache" : "--branches");
    return NULL;
}

bool *reading_select_costs(const struct reading *reading, const char *function, enum grain grain)
{
    bool *selected = NULL;
    if (reading->filter || function)
        cli_check_usage(reading->command, costs_select(reading->recording, reading->filter,
                                                       function, grain, &selected));
    return selected;
}

void reading_cost_rows(const struct reading *reading, const char *function, struct cost_query query,
                       struct cost_row_vector *rows)
{
    AUTO(free) bool *selected = reading_select_costs(reading, function, query.grain);
    query.selected = selected;
    cost_rows_build(reading->recording, &query, rows);
}

struct page *reading_page(struct reading *reading)
{
    /* Who asks about a live process knows that it goes on. Only if there is no other gap is that
     * listed as one. */
    const struct recording *recording = reading->recording;
    reading->style.omits_gaps =
        reading->live && recording->process.ending == ENDING_RUNNING && !recording->unchecked.count;
    reading->page = page_init(reading->recording, &reading->style);
    return &reading->page;
}

struct json *reading_json(struct reading *reading)
{
    progress_end();
    reading->document = (struct json){.out = stdout};
    recording_json_begin(&reading->document, NULL, reading->recording);
    return &reading->document;
}

void reading_write(struct reading *reading)
{
    progress_end();
    if (reading->document.depth)
        json_end_object(&reading->document);
    if (reading->page.recording)
        page_write(&reading->page, stdout);
    page_deinit(&reading->page);
    reading->page = (struct page){0};
}

int reading_finish(struct reading *reading, struct error *error)
{
    reading_write(reading);
    return cli_finish(error);
}

void reading_deinit(struct reading *reading)
{
    selection_deinit(&reading->selection);
    inspection_deinit(&reading->inspection);
    matcher_destroy_cleanup(&reading->matcher);
    filter_destroy_cleanup(&reading->filter);
    recording_destroy_cleanup(&reading->recording);
    live_destroy_cleanup(&reading->live);
    text_vector_deinit(&reading->ignored_edges);
    text_vector_deinit(&reading->choices.allocators);
    text_vector_deinit(&reading->choices.mine);
    free(reading->file);
    free(reading->operand);
}
