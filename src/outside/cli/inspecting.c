#include "cli/inspecting.h"

#include <string.h>

#include "analysis/graph/ignored_edges.h"
#include "cli/cli.h"

bool inspecting_is_about_snapshot(const struct reading *reading)
{
    const struct snapshot_vector *snapshots = &reading->recording->snapshots;
    return snapshots->count &&
           (reading->chose_snapshot || snapshots->items[reading->snapshot].cause <= SNAPSHOT_CORE);
}

struct error *inspecting_open(struct reading *reading, unsigned parts)
{
    struct inspection *inspection = &reading->inspection;
    struct recording *recording = reading->recording;
    if (!recording->snapshots.count)
        return error_new("%s has no heap snapshot, which 'dowse %s' needs: take one with 'dowse "
                         "snapshot PID', or with 'dowse run --snapshot exit -- PROGRAM'",
                         reading->file, reading->command->name);
    struct error *error = inspection_init(inspection, recording, reading->snapshot, progress_stage);
    AUTO(error_destroy) struct error *unmatched = NULL;
    if (error || (error = ignored_edges_apply(inspection, &reading->ignored_edges, &unmatched)))
        return error;
    if (unmatched && !reading->may_lack_edges)
        cli_usage_error(reading->command, "%s.", unmatched->message);
    return inspection_prepare(inspection, parts, 0);
}

struct error *inspecting_open_selected(struct reading *reading, unsigned parts)
{
    return inspecting_open(reading, parts)
               ?: inspecting_select(reading, reading->filter, &reading->selection);
}

void inspecting_close(struct reading *reading)
{
    if (reading->inspection.snapshot)
        snapshot_deinit(reading->inspection.snapshot);
    selection_deinit(&reading->selection);
    inspection_deinit(&reading->inspection);
}

struct error *inspecting_require(struct reading *reading, uint32_t fields, const char *verb)
{
    struct error *error = inspection_prepare(&reading->inspection, 0, fields);
    if (error || !(error = inspection_check(&reading->inspection, fields)))
        return error;
    cli_usage_error(reading->command, "cannot %s %s.", verb, error->message);
}

struct error *inspecting_select(struct reading *reading, const struct filter *filter,
                                struct selection *out)
{
    *out = (struct selection){.amount = snapshot_total(reading->inspection.snapshot)};
    if (!filter)
        return NULL;
    struct error *error = inspecting_require(reading, filter->fields, "filter by");
    if (!error)
        *out = inspection_select(&reading->inspection, filter);
    return error;
}

struct page *inspecting_page(struct reading *reading)
{
    snapshot_page_begin(reading_page(reading), &reading->inspection);
    return &reading->page;
}

struct json *inspecting_json(struct reading *reading)
{
    snapshot_json_members(reading_json(reading), reading->recording, reading->snapshot);
    return &reading->document;
}

static struct error *parse_key(const char *word, enum field *out)
{
    const char *name = strcasecmp(word, "function") == 0 ? "site"
                       : strcasecmp(word, "line") == 0   ? "src"
                                                         : word;
    SCOPED(buffer_deinit) struct buffer list = {0};
    for (*out = 0; *out < FIELD_COUNT; ++*out) {
        if (*out == FIELD_BYTES || *out == FIELD_BLOCKS || *out == FIELD_TEXT)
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
    const struct cli_option options[] = {reading_limit_option(reading, NULL),
                                         reading_snapshot_option(reading),
                                         reading_ignore_option(&reading->ignored_edges),
                                         {.group = own},
                                         {0}};
    reading_parse(reading, argc, argv, options);
}

int inspecting_answer(struct reading *reading, int argc, char **argv, const struct cli_option *own,
                      unsigned parts, struct error *(*answer)(struct reading *))
{
    inspecting_parse(reading, argc, argv, own);
    struct error *error =
        reading_open(reading, argc, argv) ?: inspecting_open_selected(reading, parts);
    return reading_finish(reading, error ?: answer(reading));
}
