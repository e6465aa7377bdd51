/* dowse census */
#include "cli/inspecting.h"
#include "cli/series.h"
#include "report/snapshot/census_report.h"

enum {
    TEXT_ROWS = 20
};

static void print_next(struct page *page, const struct census *census)
{
    SCOPED(buffer_deinit) struct buffer filter = {0};
    VECTOR_EACH (row, &census->rows)
        if (!filter.count)
            census_append_filter(&filter, census, row->keys[0]);
    if (filter.count)
        page_next(page, "Why they are alive", "why", buffer_text(&filter));
    else
        page_next(page, "Who holds them", "holders", "");
}

static struct error *count_snapshot(const struct reading *reading, struct census *census)
{
    SCOPED(inspection_deinit) struct inspection inspection = {0};
    SCOPED(selection_deinit) struct selection selection = {0};
    struct error *error = inspecting_open(reading, &inspection, 0);
    if (!error && !census->key_count)
        census->fields[census->key_count++] = inspection_default_key(&inspection);
    if (error || (error = inspecting_select(reading, &inspection, reading->filter, &selection)) ||
        (error = inspecting_require(reading, &inspection, census_fields(census), "group by")))
        return error;
    census_add_objects(census, &inspection, selection.objects);
    census_rank(census);
    if (reading->json) {
        struct json json = inspecting_json(&inspection);
        census_json(&json, census, reading_limit(reading, TEXT_ROWS));
        json_end_object(&json);
        return NULL;
    }
    SCOPED(page_deinit) struct page page = inspecting_page(reading, &inspection);
    census_text(&page, census, reading_limit(reading, TEXT_ROWS));
    print_next(&page, census);
    inspecting_write(&page);
    return NULL;
}

/* For a recording that has no snapshot. */
static void print_json(const struct reading *reading, const struct census *census)
{
    struct json *json = &(struct json){.out = stdout};
    recording_json_begin(json, NULL, reading->recording);
    if (reading->recording->series.censuses.count)
        series_json_moment(json, &reading->recording->series, reading->snapshot);
    census_json(json, census, reading_limit(reading, TEXT_ROWS));
    json_end_object(json);
}

/* A run without a snapshot still knows what each site had live at its end. */
static void count_run(struct reading *reading, struct census *census)
{
    if (!census->key_count)
        census->fields[census->key_count++] = FIELD_SITE;
    reading_bind_filter(reading, SITE_FIELDS);
    census_add_sites(census, reading->recording, MEASURE_END, reading->matcher);
    census_rank(census);
    if (reading->json) {
        print_json(reading, census);
        return;
    }
    SCOPED(page_deinit) struct page page = page_init(reading->recording, &reading->style);
    page_warnings(&page);
    page_format(&page, INK_PLAIN, "Live at the end of the run:\n\n");
    census_text(&page, census, reading_limit(reading, TEXT_ROWS));
    page_next(&page, "With their stacks", "top", "--sort end");
    page_write(&page, stdout);
}

static void count_series(const struct reading *reading, struct census *census)
{
    const struct series *series = &reading->recording->series;
    if (!census->key_count)
        census->fields[census->key_count++] = series_default_key(series);
    series_count(reading, census);
    census_rank(census);
    if (reading->json) {
        print_json(reading, census);
        return;
    }
    SCOPED(page_deinit) struct page page = page_init(reading->recording, &reading->style);
    series_page_title(&page, reading->snapshot);
    page_warnings(&page);
    page_format(&page, INK_PLAIN, "\n");
    census_text(&page, census, reading_limit(reading, TEXT_ROWS));
    page_write(&page, stdout);
}

static int census_main(int argc, char **argv)
{
    SCOPED(reading_deinit) struct reading reading = {&census_command, .takes_ghc_profiles = true};
    SCOPED(census_deinit) struct census census = {0};
    const struct cli_option options[] = {
        {"--by KEY[,KEY]", "One or two of the fields below", .take = inspecting_take_keys,
         .into = &census},
        reading_where_option(&reading, "Count only the objects that match"),
        reading_depth_option(&reading, "Name a site by N functions, with its callers"),
        {0}};
    inspecting_parse(&reading, argc, argv, options);
    census.site_depth = reading.grouping.depth;
    struct error *error = reading_open(&reading, argc, argv);
    if (error)
        return cli_finish(error);
    if (reading.recording->series.censuses.count) {
        count_series(&reading, &census);
        return 0;
    }
    if (reading.recording->snapshots.count || census_fields(&census) & ~CENSUS_SITE_FIELDS)
        return cli_finish(count_snapshot(&reading, &census));
    count_run(&reading, &census);
    return 0;
}

const struct command census_command = {
    .name = "census",
    .summary = "Count the live objects by type, site, holder or any other field",
    .help = "Usage: dowse census FILE [--by KEY[,KEY]] [OPTIONS]\n\n"
            "Groups the objects of a snapshot, the largest group first. Without --by it takes the\n"
            "first that the snapshot has of constructor, site, type and size. A run without a\n"
            "snapshot gives what was live at its end, by site, src, module or thread.\n",
    .notes = "The keys, and the fields of a filter:\n" OBJECT_FIELDS_HELP,
    .examples = "  dowse census server.dowse --by type\n"
                "  dowse census server.dowse --by site,holder --where 'era = 1'\n"
                "  dowse census server.dowse --by src --where 'closure ~ ^THUNK'\n",
    .main = census_main,
};
