/* dowse census */
#include "cli/inspecting.h"
#include "report/snapshot/census_report.h"
#include "report/snapshot/series_report.h"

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

static struct error *count_snapshot(struct reading *reading, struct census *census)
{
    struct error *error = inspecting_open_selected(reading, 0);
    if (!error && !census->key_count)
        census->fields[census->key_count++] = inspection_default_key(&reading->inspection);
    if (error || (error = inspecting_require(reading, census_fields(census), "group by")))
        return error;
    census_add_objects(census, &reading->inspection, reading->selection.objects);
    census_rank(census);
    if (reading->json) {
        census_json(inspecting_json(reading), census, reading_limit(reading, TEXT_ROWS));
    } else {
        census_text(inspecting_page(reading), census, reading_limit(reading, TEXT_ROWS));
        print_next(&reading->page, census);
    }
    return NULL;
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
        census_json(reading_json(reading), census, reading_limit(reading, TEXT_ROWS));
        return;
    }
    struct page *page = reading_page(reading);
    page_warnings(page);
    page_plain(page, "Live at the end of the run:\n\n");
    census_text(page, census, reading_limit(reading, TEXT_ROWS));
    page_next(page, "With their stacks", "top", "--sort end");
}

static void count_series(struct reading *reading, struct census *census)
{
    const struct series *series = &reading->recording->series;
    if (!census->key_count)
        census->fields[census->key_count++] = series_default_key(series);
    reading_count_series(reading, census);
    census_rank(census);
    if (reading->json) {
        series_json_moment(reading_json(reading), series, reading->snapshot);
        census_json(&reading->document, census, reading_limit(reading, TEXT_ROWS));
        return;
    }
    struct page *page = reading_page(reading);
    series_page_title(page, reading->snapshot);
    page_warnings(page);
    page_plain(page, "\n");
    census_text(page, census, reading_limit(reading, TEXT_ROWS));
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
    if (reading.recording->series.censuses.count)
        count_series(&reading, &census);
    else if (reading.recording->snapshots.count || census_fields(&census) & ~CENSUS_SITE_FIELDS)
        error = count_snapshot(&reading, &census);
    else
        count_run(&reading, &census);
    return reading_finish(&reading, error);
}

const struct command census_command = {
    .name = "census",
    .summary = "Count the live objects by type, site, owner or any other field",
    .help = "Usage: dowse census FILE [--by KEY[,KEY]] [OPTIONS]\n\n"
            "Groups the objects of a snapshot, the largest group first. Without --by it takes the\n"
            "first that the snapshot has of constructor, site, type and size. A run without a\n"
            "snapshot gives what was live at its end, by site, src, module or thread.\n",
    .notes = "The keys, and the fields of a filter:\n" OBJECT_FIELDS_HELP,
    .examples = "  dowse census server.dowse --by type\n"
                "  dowse census server.dowse --by site,owner --where 'era = 1'\n"
                "  dowse census server.dowse --by src --where 'closure ~ ^THUNK'\n",
    .main = census_main,
};
