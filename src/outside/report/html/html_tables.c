#include "report/html/html_tables.h"

#include <string.h>

#include "analysis/census/difference.h"
#include "analysis/census/series_bands.h"
#include "analysis/sites/totals.h"
#include "report/profile/recording_json.h"
#include "report/text.h"

enum {
    MOST_ROWS = 1000,
    NAME_BYTES = 300
};

static struct census *add_table(struct html_tables *tables, struct html_table table,
                                enum field field)
{
    table.census = (struct census){.fields = {field}, .key_count = 1};
    size_t index = html_table_vector_push(&tables->all, table);
    return &tables->all.items[index].census;
}

struct error *html_tables_add_snapshot(struct html_tables *tables, struct inspection *inspection)
{
    static const enum field fields[] = {
        FIELD_CONSTRUCTOR, FIELD_SITE, FIELD_TYPE,   FIELD_CLOSURE, FIELD_SRC, FIELD_CC,
        FIELD_BIOGRAPHY,   FIELD_SIZE, FIELD_HOLDER, FIELD_ERA,     FIELD_AGE};
    tables->has_usable_sizes = inspection->snapshot->usable_sizes;
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++) {
        struct error *error = inspection_prepare(inspection, 0, FIELD_BIT(fields[i]));
        if (error)
            return error;
        AUTO(error_destroy) struct error *lack = inspection_check(inspection, FIELD_BIT(fields[i]));
        if (lack)
            continue;
        const char *name = field_name(fields[i]);
        struct census *census =
            add_table(tables, (struct html_table){name, name, .is_of_snapshot = true}, fields[i]);
        census_add_objects(census, inspection, NULL);
        census_rank(census);
    }
    return NULL;
}

static void add_series(struct html_tables *tables, const struct recording *recording)
{
    const struct series *series = &recording->series;
    size_t largest = series_largest_census(series), last = series->censuses.count - 1;
    enum field field = series_default_key(series);
    census_add_bands(
        add_table(tables, (struct html_table){"largest", .title = "the largest census"}, field),
        recording, largest, NULL);
    census_add_bands(
        add_table(tables, (struct html_table){"last", .title = "the last census"}, field),
        recording, last, NULL);
}

void html_tables_add_recording(struct html_tables *tables, struct recording *recording)
{
    static const struct html_table of_sites[] = {[MEASURE_PEAK] = {"peak", .title = "at the peak"},
                                                 [MEASURE_TOTAL] = {"total", .title = "allocated"},
                                                 [MEASURE_END] = {"end", .title = "at the end"}};
    for (size_t i = 0; recording_has_profile(recording) && i < ARRAY_COUNT(of_sites); i++)
        census_add_sites(add_table(tables, of_sites[i], FIELD_SITE), recording, i, NULL);
    if (recording->series.censuses.count)
        add_series(tables, recording);
}

void html_tables_deinit(struct html_tables *tables)
{
    VECTOR_EACH (table, &tables->all)
        census_deinit(&table->census);
    html_table_vector_deinit(&tables->all);
}

static const struct html_table *find_like(const struct html_tables *tables,
                                          const struct html_table *wanted)
{
    return VECTOR_FIND(table, &tables->all,
                       strcmp(table->key, wanted->key) == 0 &&
                           table->census.fields[0] == wanted->census.fields[0]);
}

bool html_tables_can_compare(const struct html_tables *old, const struct html_tables *new)
{
    return VECTOR_ANY(table, &new->all, find_like(old, table));
}

static void write_key(struct html_writer *writer, const struct census *census,
                      struct census_key key)
{
    html_name(writer, "name", strings_get(&census->strings, key.name), NAME_BYTES);
    html_name(writer, "detail", strings_get(&census->strings, key.detail), NAME_BYTES);
}

static void write_census(struct html_writer *writer, const struct html_table *table)
{
    struct json *json = &writer->json;
    const struct census_row_vector *rows = &table->census.rows;
    size_t shown = min_u64(rows->count, html_limit(writer, MOST_ROWS));
    json_begin_object(json, NULL);
    json_string(json, "key", table->key);
    JSON_OBJECTS (json, "rows", i, shown) {
        write_key(writer, &table->census, rows->items[i].keys[0]);
        json_amount_members(json, rows->items[i].amount);
    }
    json_end_object(json);
    uint64_t rest_bytes = 0;
    for (size_t i = shown; i < rows->count; i++)
        rest_bytes += rows->items[i].amount.bytes;
    if (shown < rows->count)
        html_left_out(writer, "The %s of the census by %s, with %s; 'dowse census' lists them.",
                      text_counted(rows->count - shown, "smallest row").text, table->key,
                      text_size(rest_bytes).text);
}

void html_write_censuses(struct html_writer *writer, const struct html_tables *tables)
{
    json_begin_array(&writer->json, "censuses");
    VECTOR_EACH (table, &tables->all)
        if (table->is_of_snapshot)
            write_census(writer, table);
    json_end_array(&writer->json);
}

static void write_difference(struct html_writer *writer, const struct html_table *old,
                             const struct html_table *new)
{
    SCOPED(change_vector_deinit) struct change_vector changes = {0};
    census_compare(&old->census, &new->census, &changes);
    struct json *json = &writer->json;
    json_begin_object(json, NULL);
    json_string(json, "key", new->key);
    json_string(json, "title", new->title);
    json_amount(json, "old", old->census.total);
    json_amount(json, "new", new->census.total);
    json_begin_array(json, "rows");
    /* The largest changes are at the two ends. */
    size_t most = html_limit(writer, MOST_ROWS);
    for (size_t i = 0; i < changes.count; i++) {
        if (i >= most && i + most < changes.count)
            continue;
        json_begin_object(json, NULL);
        write_key(writer, changes.items[i].census, changes.items[i].keys[0]);
        json_amount(json, "old", changes.items[i].old);
        json_amount(json, "new", changes.items[i].new);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
    if (changes.count > 2 * most)
        html_left_out(writer, "%s in the comparison (%s); 'dowse diff' lists them.",
                      text_counted(changes.count - 2 * most, "lesser change").text, new->title);
}

void html_write_differences(struct html_writer *writer, const struct html_tables *old,
                            const struct html_tables *new)
{
    json_begin_array(&writer->json, "differences");
    VECTOR_EACH (table, &new->all)
        if (find_like(old, table))
            write_difference(writer, find_like(old, table), table);
    json_end_array(&writer->json);
}
