#include "report/snapshot/series_report.h"

#include <string.h>

#include "report/profile/summary.h"
#include "report/snapshot/census_report.h"

enum {
    MOST_BANDS = 8,
    CHART_COLUMNS = 24,
    KEY_BYTES = 70,
};

static struct census census_at(const struct recording *recording, size_t index, enum field field)
{
    struct census census = {.fields = {field}, .key_count = 1};
    census_add_bands(&census, recording, index, NULL);
    census_rank(&census);
    return census;
}

void series_page_title(struct page *page, size_t index)
{
    const struct series *series = &page->recording->series;
    summary_append_command(page);
    page_plain(page, ", census %zu of %zu, at %s: %s\n", index + 1, series->censuses.count,
               text_duration(series->censuses.items[index].time_us).text,
               text_size(series_bytes(series, index)).text);
}

void series_json_moment(struct json *json, const struct series *series, size_t index)
{
    json_begin_object(json, "census");
    json_number(json, "number", index + 1);
    json_number(json, "of", series->censuses.count);
    json_number(json, "time_us", series->censuses.items[index].time_us);
    json_end_object(json);
}

/* The bytes of one key, or of the whole heap. */
struct course {
    struct census_key key;
    uint64_t columns[CHART_COLUMNS]; /* the most in each share of the censuses */
    uint64_t most, chosen;
    uint64_t retained; /* in the chosen census, by an owner alone */
};

DEFINE_VECTOR(course_vector, struct course)

struct series_chart {
    struct strings names;
    struct map by_key;
    struct course_vector courses;
    struct course whole;
    enum field field;
    size_t column_count;
};

static void chart_deinit(struct series_chart *chart)
{
    strings_deinit(&chart->names);
    map_deinit(&chart->by_key);
    course_vector_deinit(&chart->courses);
}

static void course_add(struct course *course, size_t column, uint64_t bytes, bool is_chosen)
{
    course->columns[column] = max_u64(course->columns[column], bytes);
    course->most = max_u64(course->most, bytes);
    course->chosen = is_chosen ? bytes : course->chosen;
}

static int compare_courses(const void *left, const void *right)
{
    const struct course *a = left, *b = right;
    return compare_u64(b->most, a->most) ?: compare_u64(a->key.name, b->key.name);
}

static void chart_fill(struct series_chart *chart, const struct recording *recording, size_t chosen)
{
    const struct series *series = &recording->series;
    size_t count = series->censuses.count;
    chart->column_count = min_u64(count, CHART_COLUMNS);
    for (size_t index = 0; index < count; index++) {
        SCOPED(census_deinit) struct census census = census_at(recording, index, chart->field);
        size_t column = index * chart->column_count / count;
        course_add(&chart->whole, column, census.total.bytes, index == chosen);
        VECTOR_EACH (row, &census.rows) {
            struct census_key key = {
                strings_intern(&chart->names, strings_get(&census.strings, row->keys[0].name)),
                strings_intern(&chart->names, strings_get(&census.strings, row->keys[0].detail))};
            struct course *course = course_vector_intern(&chart->courses, &chart->by_key, key.name,
                                                         key.detail, (struct course){.key = key});
            course_add(course, column, row->amount.bytes, index == chosen);
            course->retained += index == chosen ? row->retained_bytes : 0;
        }
    }
    VECTOR_SORT(&chart->courses, compare_courses);
}

static void print_course(struct page *page, const struct series_chart *chart,
                         const struct course *course)
{
    page_plain(page, "%10s  %10s  ", text_size(course->chosen).text, text_size(course->most).text);
    if (chart->field == FIELD_OWNER)
        page_format(page, INK_FAINT, "%10s  ",
                    course == &chart->whole ? "" : text_size(course->retained).text);
    for (size_t i = 0; i < chart->column_count; i++)
        page_plain(page, "%s",
                   course->columns[i] ? text_bar(course->columns[i], course->most) : " ");
    page_plain(page, "%*s",
               (int)(max_u64(chart->column_count, strlen("Course")) - chart->column_count + 2), "");
}

static void print_chart(struct page *page, size_t index, enum field field)
{
    const struct series *series = &page->recording->series;
    SCOPED(chart_deinit) struct series_chart chart = {.field = field};
    chart_fill(&chart, page->recording, index);
    struct phrase moment =
        text_phrase("At %s", text_duration(series->censuses.items[index].time_us).text);
    page_format(page, INK_FAINT, "%10s  %10s  %s%-*s  By %s\n", moment.text, "Most",
                field == FIELD_OWNER ? "  Retained  " : "", (int)chart.column_count, "Course",
                field_name(field));
    print_course(page, &chart, &chart.whole);
    page_format(page, INK_STRONG, "the whole heap\n");
    for (size_t i = 0; i < min_u64(chart.courses.count, MOST_BANDS); i++) {
        struct census_key key = chart.courses.items[i].key;
        print_course(page, &chart, &chart.courses.items[i]);
        page_plain(page, "%s%s", page_name(page, strings_get(&chart.names, key.name), KEY_BYTES),
                   field == FIELD_SIZE ? " B"
                   : key.detail        ? "  ("
                                       : "");
        if (key.detail)
            page_plain(page, "%s)",
                       page_name(page, strings_get(&chart.names, key.detail), KEY_BYTES));
        page_plain(page, "\n");
    }
    if (chart.courses.count > MOST_BANDS)
        page_format(page, INK_FAINT, "and %s\n",
                    text_counted(chart.courses.count - MOST_BANDS, "smaller band").text);
}

static void print_biography(struct page *page, size_t index)
{
    const struct band_vector *bands = &page->recording->series.bands;
    AUTO(free) bool *closures = NEW_ARRAY(bool, bands->count);
    for (size_t i = 0; i < bands->count; i++) {
        const char *use = recording_text(page->recording, bands->items[i].keys[BAND_BIOGRAPHY]);
        closures[i] = use && strcmp(use, "(malloc)") != 0;
    }
    page_plain(page,
               "\nThe biography so far. The censuses that it numbers are GHC's own (+RTS -i).\n");
    for (size_t key_count = 1; key_count <= 2; key_count++) {
        SCOPED(census_deinit)
        struct census census = {
            .fields = {key_count == 1 ? FIELD_BIOGRAPHY : FIELD_IDLE, FIELD_CONSTRUCTOR},
            .key_count = key_count};
        census_add_bands(&census, page->recording, index, closures);
        census_rank(&census);
        page_plain(page, "\n");
        census_text(page, &census, MOST_BANDS);
    }
}

void series_report_print(FILE *out, const struct recording *recording, size_t index,
                         const struct report_style *style)
{
    const struct series *series = &recording->series;
    SCOPED(page_deinit) struct page page = page_init(recording, style);
    page_format(&page, INK_STRONG, "dowse: ");
    summary_append_command(&page);
    if (series->is_ghc_profile)
        page_plain(&page, ", as GHC profiled its heap\n");
    else
        summary_append_ending(&page);
    page_warnings(&page);
    size_t count = series->censuses.count;
    page_plain(&page, "%s %s, from %s to %s.\n\n", text_count(count).text,
               count == 1 ? "census" : "censuses",
               text_duration(series->censuses.items[0].time_us).text,
               text_duration(series->censuses.items[count - 1].time_us).text);
    if (series_has_key(series, BAND_OWNER)) {
        print_chart(&page, index, FIELD_OWNER);
        page_plain(&page, "\n");
    }
    print_chart(&page, index, series_default_key(series));
    bool has_biography = series_has_key(series, BAND_IDLE);
    if (has_biography)
        print_biography(&page, index);
    VECTOR_EACH (remark, &recording->remarks)
        page_plain(&page, "\n%s\n", page_string(&page, *remark));
    if (has_biography)
        page_next(&page, "By cost centre", "census", "--by biography,cc");
    else
        page_next(&page, count > 1 ? "What grew" : "All the bands", count > 1 ? "diff" : "census",
                  "");
    page_write(&page, out);
}

static void write_census(struct json *json, const char *key, const struct recording *recording,
                         size_t index, enum field field)
{
    SCOPED(census_deinit) struct census census = census_at(recording, index, field);
    json_begin_object(json, key);
    json_number(json, "time_us", recording->series.censuses.items[index].time_us);
    census_json(json, &census, SIZE_MAX);
    json_end_object(json);
}

void series_report_json(struct json *json, const struct recording *recording, size_t index)
{
    const struct series *series = &recording->series;
    series_json_moment(json, series, index);
    if (series_has_key(series, BAND_IDLE))
        write_census(json, "biography", recording, index, FIELD_IDLE);
    enum field field = series_default_key(series);
    json_begin_array(json, "censuses");
    for (size_t i = 0; i < series->censuses.count; i++)
        write_census(json, NULL, recording, i, field);
    json_end_array(json);
}
