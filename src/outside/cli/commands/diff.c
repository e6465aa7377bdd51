/* dowse diff */
#include "cli/cli.h"
#include "cli/inspecting.h"
#include "cli/reading.h"
#include "report/profile/resident_report.h"
#include "report/profile/summary.h"
#include "report/snapshot/census_report.h"
#include "report/snapshot/series_report.h"

enum {
    TEXT_ROWS = 20,
    ROWS_OF_SEVERAL_TABLES = 8,
    MOST_TABLES = 3
};

static const char *const measure_names[] = {"peak", "total", "end", NULL};

/* The old or the new: a snapshot, or else the sites of a run. */
struct diff_side {
    struct reading reading;
    bool is_snapshot;
    struct census censuses[MOST_TABLES];
};

struct diff_request {
    struct reading options;
    struct census keys;
    enum measure measure;
    bool has_measure;
    enum cost_event event;
    double most_percent; /* of growth in instructions; negative for any */
    size_t table_count;
    struct diff_side old, new;
};

/* NULL unless it is a census of a series. */
static const struct series *series_of(const struct diff_side *side)
{
    const struct series *series = &side->reading.recording->series;
    return series->censuses.count ? series : NULL;
}

static bool is_ghc_profile(const struct diff_side *side)
{
    return side->reading.recording->series.is_ghc_profile;
}

static void side_deinit(struct diff_side *side)
{
    for (size_t i = 0; i < MOST_TABLES; i++)
        census_deinit(&side->censuses[i]);
    side->reading.filter = NULL;
    side->reading.ignored_edges = (struct text_vector){0};
    reading_deinit(&side->reading);
}

static void request_deinit(struct diff_request *request)
{
    side_deinit(&request->old);
    side_deinit(&request->new);
    reading_deinit(&request->options);
}

static struct error *open_side(const struct diff_request *request, struct diff_side *side,
                               const struct diff_side *other)
{
    const struct recording *recording = side->reading.recording;
    side->is_snapshot = recording->snapshots.count && !request->has_measure &&
                        (other->reading.recording->snapshots.count || series_of(other) ||
                         side->reading.chose_snapshot || !recording->sites.count);
    if (series_of(side) && request->has_measure)
        return error_new("%s has only censuses, so --measure does not apply; try %s@peak",
                         side->reading.file, side->reading.file);
    if (side->is_snapshot)
        return inspecting_open(&side->reading, 0);
    if (recording->snapshots.count && !recording->sites.count)
        return error_new("%s has no allocation sites for --measure: its process was not started "
                         "with 'dowse run'",
                         side->reading.file);
    return NULL;
}

static bool can_answer(const struct diff_side *side, enum field field)
{
    if (series_of(side))
        return FIELD_BIT(field) & series_fields(series_of(side)) && field != FIELD_HOLDER;
    if (!side->is_snapshot)
        return FIELD_BIT(field) & CENSUS_SITE_FIELDS;
    AUTO(error_destroy)
    struct error *error = inspection_check(&side->reading.inspection, FIELD_BIT(field));
    return !error;
}

static void add_table(struct diff_request *request, struct census keys)
{
    keys.site_depth = request->options.grouping.depth;
    request->old.censuses[request->table_count] = keys;
    request->new.censuses[request->table_count++] = keys;
}

/* Without --by, text has a table of owners and one for each of the most telling keys. JSON has the
 * first of those keys. */
static void choose_tables(struct diff_request *request)
{
    static const enum field wanted[] = {FIELD_CONSTRUCTOR, FIELD_SITE, FIELD_TYPE, FIELD_SIZE};
    if (request->keys.key_count) {
        add_table(request, request->keys);
        return;
    }
    if (is_ghc_profile(&request->new)) {
        enum field field = series_default_key(series_of(&request->new));
        add_table(request, (struct census){.fields = {field}, .key_count = 1});
        return;
    }
    if (!request->options.json && can_answer(&request->old, FIELD_OWNER) &&
        can_answer(&request->new, FIELD_OWNER))
        add_table(request, (struct census){.fields = {FIELD_OWNER}, .key_count = 1});
    const size_t first = request->table_count;
    for (size_t i = 0; i < ARRAY_COUNT(wanted); i++) {
        bool is_haskell = request->old.censuses[first].fields[0] == FIELD_CONSTRUCTOR;
        if (can_answer(&request->old, wanted[i]) && can_answer(&request->new, wanted[i]) &&
            !(wanted[i] == FIELD_TYPE && is_haskell) &&
            !(request->table_count > first && (request->options.json || wanted[i] == FIELD_SIZE)))
            add_table(request, (struct census){.fields = {wanted[i]}, .key_count = 1});
    }
    if (!request->table_count)
        add_table(request, (struct census){.fields = {FIELD_SITE}, .key_count = 1});
}

/* The name of a shared holder changes with any of its roots, which would look like a fall and a
 * rise. So in a difference an object's holder is its owner. */
static struct error *count_objects(struct reading *reading, struct census *census)
{
    const struct census asked = *census;
    for (size_t i = 0; i < census->key_count; i++)
        census->fields[i] = asked.fields[i] == FIELD_HOLDER ? FIELD_OWNER : asked.fields[i];
    struct error *error = inspecting_require(reading, census_fields(census), "compare by");
    if (!error)
        census_add_objects(census, &reading->inspection, reading->selection.objects);
    for (size_t i = 0; i < census->key_count; i++)
        census->fields[i] = asked.fields[i];
    return error;
}

static struct error *count_side(const struct diff_request *request, struct diff_side *side)
{
    struct reading *reading = &side->reading;
    if (series_of(side)) {
        for (size_t i = 0; i < request->table_count; i++)
            reading_count_series(reading, &side->censuses[i]);
        return NULL;
    }
    struct error *error = NULL;
    if (side->is_snapshot)
        error = inspecting_select(reading, reading->filter, &reading->selection);
    else
        reading_bind_filter(reading, SITE_FIELDS);
    for (size_t i = 0; !error && i < request->table_count; i++) {
        struct census *census = &side->censuses[i];
        uint32_t fields = census_fields(census);
        if (!side->is_snapshot && fields & ~CENSUS_SITE_FIELDS)
            return error_new("cannot compare by '%s': it needs a heap snapshot in both files, and "
                             "no --measure; runs compare by site, src, module or thread",
                             field_name(__builtin_ctz(fields & ~CENSUS_SITE_FIELDS)));
        if (!side->is_snapshot)
            census_add_sites(census, reading->recording, request->measure, reading->matcher);
        else
            error = count_objects(reading, census);
    }
    inspecting_close(reading);
    return error;
}

static const struct snapshot *snapshot_of(const struct diff_side *side)
{
    return side->is_snapshot ? &side->reading.recording->snapshots.items[side->reading.snapshot]
                             : NULL;
}

static bool has_usable_sizes(const struct diff_side *side)
{
    return side->is_snapshot && snapshot_of(side)->usable_sizes;
}

static void print_side(const struct diff_request *request, const struct diff_side *side,
                       const char *title)
{
    static const char *const moments[] = {"at its peak", "allocated in all", "at its end"};
    SCOPED(page_deinit) struct page page = page_init(side->reading.recording, &side->reading.style);
    page_format(&page, INK_STRONG, "%s  ", title);
    if (side->is_snapshot) {
        snapshot_page_title(&page, side->reading.snapshot);
    } else if (series_of(side)) {
        series_page_title(&page, side->reading.snapshot);
    } else {
        summary_append_command(&page);
        page_plain(&page, " %s: %s\n", moments[request->measure],
                   text_amount(side->censuses[0].total).text);
    }
    page_warnings(&page);
    page_write(&page, stdout);
}

static void print_text(const struct diff_request *request)
{
    const struct diff_side *old = &request->old, *new = &request->new;
    print_side(request, old, "Old");
    print_side(request, new, "New");
    struct report_style style = new->reading.style;
    if (!verdict_is_complete(old->reading.recording))
        style.verdict_limit = "in what it could check";
    SCOPED(page_deinit) struct page page = page_init(new->reading.recording, &style);
    if (has_usable_sizes(old) != has_usable_sizes(new))
        page_format(&page, INK_DOUBTFUL,
                    "Warning: one side has the sizes that were asked for, and "
                    "the other has them as malloc rounds them up.\n");
    struct change whole = {.old = old->censuses[0].total, .new = new->censuses[0].total};
    page_plain(&page, "%s %s bytes", new->reading.filter ? "Of what matches:" : "    ",
               text_change(change_bytes(&whole)).text);
    if (!is_ghc_profile(old) && !is_ghc_profile(new))
        page_plain(&page, ", %s %ss", text_change(change_blocks(&whole)).text,
                   new->is_snapshot ? snapshot_noun(snapshot_of(new))
                   : series_of(new) ? "object"
                                    : "block");
    page_plain(&page, "\n");
    SCOPED(buffer_deinit) struct buffer next = {0};
    size_t limit = reading_limit(&request->options,
                                 request->table_count > 1 ? ROWS_OF_SEVERAL_TABLES : TEXT_ROWS);
    for (size_t i = 0; i < request->table_count; i++) {
        SCOPED(change_vector_deinit) struct change_vector changes = {0};
        census_compare(&old->censuses[i], &new->censuses[i], &changes);
        page_plain(&page, "\n");
        changes_text(&page, &new->censuses[i], &changes, limit);
        if (!next.count && changes.count && change_bytes(changes.items) > 0)
            census_append_filter(&next, &new->censuses[i], changes.items[0].keys[0]);
    }
    if (old->is_snapshot && new->is_snapshot && !new->reading.filter)
        resident_report_change(&page, &snapshot_of(old)->resident, &snapshot_of(new)->resident);
    if (next.count && new->is_snapshot)
        page_next(&page, "Why what grew is alive", "why", buffer_text(&next));
    else if (!new->is_snapshot && !series_of(new) && !request->has_measure)
        page_plain(&page, "\nTo compare their peaks, add --measure peak.\n");
    page_write(&page, stdout);
}

static void write_side(struct json *json, const char *key, const struct diff_side *side)
{
    recording_json_begin(json, key, side->reading.recording);
    if (side->is_snapshot) {
        snapshot_json_members(json, side->reading.recording, side->reading.snapshot);
        resident_report_json_parts(json, &snapshot_of(side)->resident);
    }
    if (series_of(side))
        series_json_moment(json, series_of(side), side->reading.snapshot);
    json_amount(json, "total", side->censuses[0].total);
    json_end_object(json);
}

static void print_json(const struct diff_request *request)
{
    SCOPED(change_vector_deinit) struct change_vector changes = {0};
    census_compare(request->old.censuses, request->new.censuses, &changes);
    struct json *json = &(struct json){.out = stdout};
    json_begin_object(json, NULL);
    write_side(json, "old", &request->old);
    write_side(json, "new", &request->new);
    changes_json(json, request->new.censuses, &changes, reading_limit(&request->options, 0));
    json_end_object(json);
}

static struct error *compare_heaps(struct diff_request *request)
{
    struct diff_side *old = &request->old, *new = &request->new;
    struct error *error = open_side(request, old, new);
    if (error || (error = open_side(request, new, old)))
        return error;
    choose_tables(request);
    if ((error = count_side(request, old)) || (error = count_side(request, new)))
        return error;
    progress_end();
    (request->options.json ? print_json : print_text)(request);
    return NULL;
}

static struct error *compare(struct diff_request *request)
{
    const struct reading *old = &request->old.reading, *new = &request->new.reading;
    if (!old->recording->costs.are_counted && !new->recording->costs.are_counted &&
        request->most_percent < 0 && request->event == EVENT_IR)
        return compare_heaps(request);
    if (request->has_measure || request->keys.key_count)
        cli_usage_error(&diff_command, "instructions are compared by function: --by and --measure "
                                       "are for heaps");
    return diff_costs(old, new, request->event, request->most_percent);
}

/* One operand stands for its first snapshot and its last, or the chosen one. */
static struct error *load_sides(struct diff_request *request, char **operands, int count)
{
    struct reading *old = &request->old.reading, *new = &request->new.reading;
    *old = reading_copy_options(&request->options);
    *new = reading_copy_options(&request->options);
    old->may_lack_edges = true;
    struct error *error = reading_load(old, operands[0]);
    if (error || (error = reading_load(new, operands[count - 1])) || count == 2)
        return error;
    const struct series *series = series_of(&request->old);
    if ((series ? series->censuses.count : new->recording->snapshots.count) < 2)
        cli_usage_error(&diff_command, "name an old recording and a new one, or one that has "
                                       "several snapshots");
    old->snapshot = 0;
    return NULL;
}

static int diff_main(int argc, char **argv)
{
    SCOPED(request_deinit)
    struct diff_request request = {.options = {&diff_command, .takes_ghc_profiles = true},
                                   .measure = MEASURE_END,
                                   .most_percent = -1};
    struct reading *reading = &request.options;
    const struct cli_option options[] = {
        {"--fail-above N", "Exit with 1 if the instructions rose by more than N per cent",
         .percent = &request.most_percent, .example = "2 or 0.5%"},
        {"--event NAME", "Compare and judge an event of a simulation, such as D1mr, in their place",
         .choice = &request.event, .choices = cost_event_names},
        {"--by KEY[,KEY]", "Compare by one or two keys of 'dowse census'",
         .take = inspecting_take_keys, .into = &request.keys},
        reading_where_option(reading, "Count only what matches, on both sides"),
        reading_ignore_option(&reading->ignored_edges),
        {"--measure WHAT",
         "Compare runs by what was live at the end or the peak, or by the total allocated",
         .flag = &request.has_measure, .choice = &request.measure, .choices = measure_names},
        reading_depth_option(reading, "Name a site by N functions, with its callers"),
        reading_limit_option(reading, "Show the N largest changes; JSON is complete without it"),
        {0}};
    reading_parse(reading, argc, argv, options);
    if (argc - optind != 1 && argc - optind != 2)
        cli_usage_error(&diff_command, "name an old recording and a new one");
    struct error *error = load_sides(&request, argv + optind, argc - optind);
    return cli_finish(error ? error : compare(&request));
}

const struct command diff_command = {
    .name = "diff",
    .summary = "Show what grew between two snapshots or runs",
    .help = "Usage: dowse diff OLD NEW [OPTIONS]\n"
            "       dowse diff FILE [OPTIONS]\n\n"
            "Compares two snapshots by owner, site and type, or two runs by what each site had\n"
            "live at the end. They are matched by name, so the program may have been rebuilt.\n"
            "FILE@2 is a file's second snapshot; one FILE stands for its first and its last.\n"
            "Two recordings of 'dowse calls' are compared by each function's instructions.\n",
    .examples = "  dowse diff monday.dowse tuesday.dowse\n"
                "  dowse diff server.dowse@2 server.dowse@5 --by owner,type\n"
                "  dowse diff before.dowse after.dowse --measure peak\n"
                "  dowse diff main.dowse branch.dowse --fail-above 2 --where 'module = myapp'\n",
    .main = diff_main,
};
