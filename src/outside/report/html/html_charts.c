/* The page's charts of memory over time. */
#include "report/html/html_writer.h"

#include "analysis/census/series_bands.h"
#include "analysis/sites/moments.h"
#include "report/text.h"

enum {
    MOST_MOMENTS = 400,
    MOST_BANDS = 50,
    NAME_BYTES = 400,
    LABEL_BYTES = 80
};

struct entry {
    uint32_t moment;
    uint32_t band; /* a string of the chart */
    uint64_t bytes;
};

DEFINE_VECTOR(entry_vector, struct entry)

struct html_chart {
    const char *key;
    struct strings names;
    struct u64_vector times, totals; /* by moment */
    struct entry_vector entries;
};

static void chart_deinit(struct html_chart *chart)
{
    strings_deinit(&chart->names);
    u64_vector_deinit(&chart->times);
    u64_vector_deinit(&chart->totals);
    entry_vector_deinit(&chart->entries);
}

struct ranked_band {
    uint32_t band;
    double score;
};

static int compare_bands(const void *left, const void *right)
{
    const struct ranked_band *a = left, *b = right;
    return (a->score < b->score) - (a->score > b->score) ?: compare_u64(a->band, b->band);
}

/* By the mean of a band plus its height, so that a spike is not lost. The caller frees the array.
 */
static struct ranked_band *rank_bands(const struct html_chart *chart)
{
    size_t count = chart->names.texts.count;
    struct ranked_band *ranked = NEW_ARRAY(struct ranked_band, count);
    AUTO(free) struct entry *latest = NEW_ARRAY(struct entry, count);
    AUTO(free) uint64_t *highest = NEW_ARRAY(uint64_t, count);
    VECTOR_EACH (entry, &chart->entries) {
        size_t i = entry->band - 1;
        uint64_t before = latest[i].moment == entry->moment ? latest[i].bytes : 0;
        latest[i] = (struct entry){entry->moment, entry->band, before + entry->bytes};
        highest[i] = max_u64(highest[i], latest[i].bytes);
        ranked[i].score += (double)entry->bytes / (double)chart->times.count;
    }
    for (size_t i = 0; i < count; i++)
        ranked[i] = (struct ranked_band){i + 1, ranked[i].score + (double)highest[i] / 4};
    qsort(ranked, count, sizeof *ranked, compare_bands);
    return ranked;
}

static void write_bands(struct html_writer *writer, const struct html_chart *chart)
{
    size_t count = chart->names.texts.count, moments = chart->times.count;
    size_t shown = min_u64(count, MOST_BANDS);
    AUTO(free) struct ranked_band *ranked = rank_bands(chart);
    AUTO(free) uint32_t *places = NEW_ARRAY(uint32_t, count + 1);
    AUTO(free) uint64_t *bytes = NEW_ARRAY(uint64_t, (shown + 1) * moments);
    for (size_t i = 0; i < count; i++)
        places[ranked[i].band] = min_u64(i, shown);
    VECTOR_EACH (entry, &chart->entries)
        bytes[places[entry->band] * moments + entry->moment] += entry->bytes;
    struct json *json = &writer->json;
    JSON_OBJECTS (json, "bands", i, shown) {
        const char *name = strings_get(&chart->names, ranked[i].band);
        html_name(writer, "name", name, NAME_BYTES);
        html_name(writer, "label", name[0] == '/' ? path_base(name) : name, LABEL_BYTES);
        json_numbers(json, "bytes", &bytes[i * moments], moments);
    }
    json_number(json, "rest_bands", count - shown);
}

static void write_chart(struct html_writer *writer, const struct html_chart *chart)
{
    struct json *json = &writer->json;
    json_begin_object(json, NULL);
    json_string(json, "key", chart->key);
    json_numbers(json, "times", chart->times.items, chart->times.count);
    json_numbers(json, "totals", chart->totals.items, chart->totals.count);
    write_bands(writer, chart);
    json_end_object(json);
}

static uint32_t name_band(struct html_chart *chart, const struct census *census, uint32_t row)
{
    struct census_key key = census->rows.items[row].keys[0];
    const char *name = strings_get(&census->strings, key.name);
    const char *detail = strings_get(&census->strings, key.detail);
    AUTO(free) char *text = detail ? memory_format("%s  [%s]", name, detail) : NULL;
    return strings_intern(&chart->names, text ?: name);
}

static void write_run_chart(struct html_writer *writer, const struct moments *moments,
                            const char *key, enum field field, uint32_t depth)
{
    SCOPED(census_deinit) struct census census = {{field}, .key_count = 1, .site_depth = depth};
    AUTO(free) uint32_t *rows = census_rows_of_sites(&census, writer->recording);
    if (census.rows.count < 2 && (field != FIELD_SITE || depth > 1))
        return;
    AUTO(free) uint32_t *bands = NEW_ARRAY(uint32_t, census.rows.count);
    SCOPED(chart_deinit) struct html_chart chart = {.key = key};
    VECTOR_EACH (moment, &moments->all) {
        uint32_t index = u64_vector_push(&chart.times, moment->time_us);
        u64_vector_push(&chart.totals, moment->bytes);
        for (size_t i = moment->shares.start; i < moment->shares.end; i++) {
            const struct site_share *share = &moments->shares.items[i];
            uint32_t row = rows[share->site];
            if (!bands[row])
                bands[row] = name_band(&chart, &census, row);
            entry_vector_push(&chart.entries, (struct entry){index, bands[row], share->bytes});
        }
    }
    write_chart(writer, &chart);
}

static void write_run_charts(struct html_writer *writer)
{
    SCOPED(moments_deinit) struct moments moments = moments_init(writer->recording);
    write_run_chart(writer, &moments, "function", FIELD_SITE, 1);
    write_run_chart(writer, &moments, "callers", FIELD_SITE, 3);
    write_run_chart(writer, &moments, "line", FIELD_SRC, 1);
    write_run_chart(writer, &moments, "module", FIELD_MODULE, 1);
    write_run_chart(writer, &moments, "thread", FIELD_THREAD, 1);
}

/* The first, the last, and the largest of each run of those between. */
static void choose_censuses(struct html_writer *writer, struct u32_vector *chosen)
{
    const struct series *series = &writer->recording->series;
    size_t count = series->censuses.count, run = (count + MOST_MOMENTS - 1) / MOST_MOMENTS;
    for (size_t start = 0, end; start < count; start = end) {
        end = start == 0 || start == count - 1 ? start + 1 : min_u64(start + run, count - 1);
        size_t largest = start;
        for (size_t i = start + 1; i < end; i++)
            largest = series_bytes(series, i) > series_bytes(series, largest) ? i : largest;
        u32_vector_push(chosen, largest);
    }
    if (chosen->count < count)
        html_left_out(writer, "%s of %s censuses. The chart has the largest of every %zu.",
                      text_count(count - chosen->count).text, text_count(count).text, run);
}

static void write_series_chart(struct html_writer *writer, const struct u32_vector *censuses,
                               enum field field)
{
    const struct series *series = &writer->recording->series;
    SCOPED(chart_deinit) struct html_chart chart = {.key = field_name(field)};
    VECTOR_EACH (chosen, censuses) {
        SCOPED(census_deinit) struct census census = {.fields = {field}, .key_count = 1};
        census_add_bands(&census, writer->recording, *chosen, NULL);
        uint32_t index = u64_vector_push(&chart.times, series->censuses.items[*chosen].time_us);
        u64_vector_push(&chart.totals, census.total.bytes);
        for (uint32_t row = 0; row < census.rows.count; row++)
            entry_vector_push(&chart.entries, (struct entry){index, name_band(&chart, &census, row),
                                                             census.rows.items[row].amount.bytes});
    }
    write_chart(writer, &chart);
}

static void write_series_charts(struct html_writer *writer)
{
    const struct series *series = &writer->recording->series;
    SCOPED(u32_vector_deinit) struct u32_vector censuses = {0};
    choose_censuses(writer, &censuses);
    enum field first = series_default_key(series);
    write_series_chart(writer, &censuses, first);
    uint32_t others = series_fields(series) & ~FIELD_BIT(first);
    for (enum field field = 0; field < FIELD_COUNT; field++)
        if (others & FIELD_BIT(field))
            write_series_chart(writer, &censuses, field);
}

void html_write_charts(struct html_writer *writer)
{
    const struct recording *recording = writer->recording;
    json_begin_array(&writer->json, "charts");
    if (recording->series.censuses.count)
        write_series_charts(writer);
    else if (recording->sites.count && recording->history.count)
        write_run_charts(writer);
    json_end_array(&writer->json);
}
