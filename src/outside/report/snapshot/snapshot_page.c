#include "report/snapshot/snapshot_page.h"

#include <string.h>

#include "analysis/graph/path_text.h"
#include "report/profile/summary.h"
#include "report/snapshot/value_text.h"

enum {
    TYPE_BYTES = 60,
    LISTED_AT_EACH_END = 4
};

static const struct {
    const char *name, *words;
} causes[SNAPSHOT_CAUSE_COUNT] = {
    [SNAPSHOT_ASKED] = {"asked", "after"},
    [SNAPSHOT_CORE] = {"core", "in its core file"},
    [SNAPSHOT_EXIT] = {"exit", "at its exit, after"},
    [SNAPSHOT_PEAK] = {"peak", "near its peak, after"},
    [SNAPSHOT_INTERVAL] = {"interval", "after"},
};

const char *snapshot_noun(const struct snapshot *snapshot)
{
    return snapshot->runtime || snapshot->mapped_objects ? "object" : "block";
}

struct phrase snapshot_amount(const struct snapshot *snapshot, struct amount amount)
{
    return text_phrase("%s, %s", text_counted(amount.blocks, snapshot_noun(snapshot)).text,
                       text_counted(amount.bytes, "byte").text);
}

struct amount snapshot_total(const struct snapshot *snapshot)
{
    const struct u64_vector *sizes = &snapshot->graph.sizes;
    if (snapshot->total_objects)
        return (struct amount){snapshot->total_bytes, snapshot->total_objects};
    return (struct amount){VECTOR_SUM(size, sizes, *size), sizes->count};
}

void snapshot_page_mapped(struct page *page, const struct snapshot *snapshot)
{
    if (snapshot->mapped_bytes)
        page_plain(page, ", %s of it in its own mappings", text_size(snapshot->mapped_bytes).text);
}

static void print_moment(struct page *page, const struct snapshot *snapshot)
{
    struct amount total = snapshot_total(snapshot);
    page_plain(page, "%s", causes[snapshot->cause].words);
    if (snapshot->cause != SNAPSHOT_CORE)
        page_plain(page, " %s", text_duration(snapshot->time_us).text);
    page_plain(page, ": %s in %s", text_size(total.bytes).text,
               text_counted(total.blocks, snapshot_noun(snapshot)).text);
    snapshot_page_mapped(page, snapshot);
}

void snapshot_page_title(struct page *page, size_t index)
{
    const struct snapshot_vector *snapshots = &page->recording->snapshots;
    const struct snapshot *snapshot = &snapshots->items[index];
    summary_append_command(page);
    if (snapshots->count > 1)
        page_plain(page, ", snapshot %zu of %zu,", index + 1, snapshots->count);
    page_plain(page, " ");
    print_moment(page, snapshot);
    if (snapshot->usable_sizes && !snapshot->runtime)
        page_format(page, INK_FAINT, " (usable sizes)");
    page_plain(page, "\n");
}

void snapshot_page_begin(struct page *page, const struct inspection *inspection)
{
    snapshot_page_title(page, inspection->index);
    page_warnings(page);
    page_plain(page, "\n");
}

void snapshot_page_list(struct page *page)
{
    const struct snapshot_vector *snapshots = &page->recording->snapshots;
    for (size_t i = 0; i < snapshots->count; i++) {
        if (i == LISTED_AT_EACH_END && snapshots->count > 2 * LISTED_AT_EACH_END + 1) {
            page_format(page, INK_FAINT, "  ...\n");
            i = snapshots->count - LISTED_AT_EACH_END;
        }
        page_plain(page, "  @%-3zu ", i + 1);
        print_moment(page, &snapshots->items[i]);
        page_plain(page, "\n");
    }
}

void page_object(struct page *page, const struct inspection *inspection, uint32_t object,
                 bool is_typical)
{
    const struct object_type *type = snapshot_type(inspection->snapshot, object);
    const struct origin_line *line =
        classes_line(&inspection->classes, snapshot_site(inspection->snapshot, object));
    page_plain(page, "%s",
               page_name(page,
                         object_type_name(page->recording, type)
                             ?: snapshot_untyped_name(inspection->snapshot, object),
                         TYPE_BYTES));
    if (type && type->src && !(is_typical && type->constructor)) {
        const char *src = recording_text(page->recording, type->src);
        page_plain(page, "  %s", page_safe(page, page->style->all_frames ? src : path_base(src)));
    }
    if (line && !(is_typical && type)) {
        page_format(page, INK_FAINT, " from ");
        page_frame(page, line->place, GRAIN_LINE, INK_PLAIN);
    }
}

void filter_append_quoted(struct buffer *out, enum field field, const char *value)
{
    const char *quote = value[strcspn(value, " \t\n()=!<>~'\"")] ? "\"" : "";
    SCOPED(buffer_deinit) struct buffer filter = {0};
    buffer_format(&filter, "%s = %s", field_name(field), quote);
    for (; *value; value++)
        buffer_format(&filter, "%s%c", *value == '"' ? "\\" : "", *value);
    buffer_format(&filter, "%s", quote);
    text_append_quoted(out, buffer_text(&filter));
}

static void write_snapshot(struct json *json, const char *key, const struct recording *recording,
                           size_t index)
{
    const struct snapshot *snapshot = &recording->snapshots.items[index];
    json_begin_object(json, key);
    json_number(json, "number", index + 1);
    json_string(json, "cause", causes[snapshot->cause].name);
    json_number(json, "time_us", snapshot->time_us);
    json_amount(json, "live", snapshot_total(snapshot));
    json_amount(json, "mapped", (struct amount){snapshot->mapped_bytes, snapshot->mapped_objects});
    json_string(json, "runtime", recording_text(recording, snapshot->runtime));
    json_end_object(json);
}

void snapshot_json_members(struct json *json, const struct recording *recording, size_t index)
{
    write_snapshot(json, "snapshot", recording, index);
    json_string(json, "sizes",
                recording->snapshots.items[index].usable_sizes ? "usable" : "requested");
}

void snapshot_json_list(struct json *json, const struct recording *recording)
{
    json_begin_array(json, "snapshots");
    for (size_t i = 0; i < recording->snapshots.count; i++)
        write_snapshot(json, NULL, recording, i);
    json_end_array(json);
}

void snapshot_json_object(struct json *json, const struct inspection *inspection, uint32_t object)
{
    const struct recording *recording = inspection->recording;
    const struct snapshot *snapshot = inspection->snapshot;
    const struct object_type *type = snapshot_type(snapshot, object);
    const struct origin_line *line =
        classes_line(&inspection->classes, snapshot_site(snapshot, object));
    uint64_t src = inspection_value(inspection, object, FIELD_SRC);
    SCOPED(buffer_deinit) struct buffer text = {0};
    object_append_name(inspection, &text, object);
    json_string(json, "label", buffer_text(&text));
    json_address(json, "address", snapshot->graph.addresses.items[object]);
    json_number(json, "size", snapshot->graph.sizes.items[object]);
    json_string(json, "type", object_type_name(recording, type));
    json_string(json, "closure", type ? recording_text(recording, type->closure) : NULL);
    text.count = 0;
    if (line)
        place_append_name(recording, line->place, &text);
    json_string(json, "site", line ? buffer_text(&text) : NULL);
    json_string(json, "src", src == SUBJECT_UNKNOWN ? NULL : recording_text(recording, src));
    text.count = 0;
    if (value_text_append_short(&text, &inspection->values, object))
        json_string(json, "value", buffer_text(&text));
}
