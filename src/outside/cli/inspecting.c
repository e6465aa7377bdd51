#include "cli/inspecting.h"

#include <string.h>

#include "cli/progress.h"

bool inspecting_is_about_snapshot(const struct reading *reading)
{
    const struct snapshot_vector *snapshots = &reading->recording->snapshots;
    return snapshots->count &&
           (reading->chose_snapshot || snapshots->items[reading->snapshot].cause <= SNAPSHOT_CORE);
}

struct error *inspecting_open(const struct reading *reading, struct inspection *inspection,
                              unsigned parts)
{
    struct recording *recording = reading->recording;
    if (!recording->snapshots.count)
        return error_new("%s has no heap snapshot, which 'dowse %s' needs: take one with 'dowse "
                         "snapshot PID', or with 'dowse run --snapshot exit -- PROGRAM'",
                         reading->file, reading->command->name);
    struct error *error = inspection_init(inspection, recording, reading->snapshot, progress_stage);
    return error ? error : inspection_prepare(inspection, parts, 0);
}

struct error *inspecting_require(const struct reading *reading, struct inspection *inspection,
                                 uint32_t fields, const char *verb)
{
    struct error *error = inspection_prepare(inspection, 0, fields);
    if (error || !(error = inspection_check(inspection, fields)))
        return error;
    cli_usage_error(reading->command, "cannot %s %s.", verb, error->message);
}

struct error *inspecting_select(const struct reading *reading, struct inspection *inspection,
                                const struct filter *filter, struct selection *out)
{
    *out = (struct selection){.amount = snapshot_total(inspection->snapshot)};
    if (!filter)
        return NULL;
    struct error *error = inspecting_require(reading, inspection, filter->fields, "filter by");
    if (!error)
        *out = inspection_select(inspection, filter);
    return error;
}

struct page inspecting_page(const struct reading *reading, const struct inspection *inspection)
{
    struct page page = page_init(reading->recording, &reading->style);
    snapshot_page_begin(&page, inspection);
    return page;
}

void inspecting_write(const struct page *page)
{
    progress_end();
    page_write(page, stdout);
}

struct json inspecting_json(const struct inspection *inspection)
{
    progress_end();
    struct json json = {.out = stdout};
    snapshot_json_begin(&json, inspection);
    return json;
}

static struct error *parse_key(const char *word, enum field *out)
{
    const char *name = strcasecmp(word, "function") == 0 ? "site"
                       : strcasecmp(word, "line") == 0   ? "src"
                                                         : word;
    SCOPED(buffer_deinit) struct buffer list = {0};
    for (*out = 0; *out < FIELD_COUNT; ++*out) {
        if (*out == FIELD_BYTES || *out == FIELD_BLOCKS)
            continue;
        if (strcasecmp(name, field_name(*out)) == 0)
            return NULL;
        buffer_format(&list, "%s%s", list.count ? ", " : "", field_name(*out));
    }
    return error_new("'%s' is no key. The keys are %s", word, buffer_text(&list));
}

struct error *inspecting_parse_keys(char *text, struct census *census)
{
    char *rest;
    for (char *word = strtok_r(text, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest)) {
        if (census->key_count == MOST_CENSUS_KEYS)
            return error_new("a census has at most two keys, and '%s' is a third", word);
        struct error *error = parse_key(word, &census->fields[census->key_count++]);
        if (error)
            return error;
    }
    return NULL;
}

void inspecting_take_keys(void *census, struct cli_value value)
{
    cli_check_usage(value.command, inspecting_parse_keys(value.text, census));
}

void inspecting_parse(struct reading *reading, int argc, char **argv, const struct cli_option *own)
{
    const struct cli_option options[] = {
        reading_limit_option(reading, NULL), reading_snapshot_option(reading), {.group = own}, {0}};
    reading_parse(reading, argc, argv, options);
}

int inspecting_answer(struct reading *reading, int argc, char **argv, unsigned parts,
                      struct error *(*answer)(const struct reading *, struct inspection *,
                                              const uint64_t *selected))
{
    SCOPED(inspection_deinit) struct inspection inspection = {0};
    SCOPED(selection_deinit) struct selection selection = {0};
    struct error *error =
        reading_open(reading, argc, argv) ?: inspecting_open(reading, &inspection, parts);
    if (!error)
        error = inspecting_select(reading, &inspection, reading->filter, &selection);
    return cli_finish(error ? error : answer(reading, &inspection, selection.objects));
}
