/* The data goes in as gzipped JSON in base64, so no name of the program is ever parsed as HTML. */
#include "report/html/html.h"

#include <string.h>

#include "base/gzip.h"
#include "recording/verdict.h"
#include "report/snapshot/snapshot_page.h"

enum {
    MOST_JSON_BYTES = 24000000, /* what a browser unpacks and parses in a fraction of a second */
    MOST_ZIPPED_BYTES = 6000000,
    MOST_THRIFT = 16
};

/* Made by tools/embed from the files of html/. */
extern const char html_style[], html_scripts[];

static void write_snapshot(struct html_writer *writer, const struct html_content *content)
{
    const struct inspection *inspection = content->holders->shapes.inspection;
    struct json *json = &writer->json;
    json_begin_object(json, "snapshot");
    snapshot_json_members(json, writer->recording, inspection->index);
    json_number(json, "count", writer->recording->snapshots.count);
    json_string(json, "noun", snapshot_noun(inspection->snapshot));
    json_amount(json, "total", content->holders->total);
    html_write_holders(writer, content->holders);
    html_write_censuses(writer, content->tables);
    json_end_object(json);
    if (writer->recording->snapshots.count > 1)
        html_left_out(writer, "The file's other snapshots: 'dowse html FILE@N' shows snapshot N.");
}

static void write_gaps(struct json *json, const char *key, const struct recording *recording)
{
    SCOPED(strings_deinit) struct strings sentences = verdict_in_brief(recording);
    json_strings(json, key, &sentences.texts);
}

static void write_comparison(struct html_writer *writer, const struct html_content *content)
{
    struct json *json = &writer->json;
    json_begin_object(json, "comparison");
    json_string(json, "old", content->old_file);
    write_gaps(json, "old_gaps", content->old_recording);
    json_bool(json, "mixes_sizes",
              content->old_tables->has_usable_sizes != content->tables->has_usable_sizes);
    html_write_differences(writer, content->old_tables, content->tables);
    json_end_object(json);
}

static void write_data(FILE *out, const struct html_content *content, unsigned thrift)
{
    struct recording *recording = content->recording;
    SCOPED(html_writer_deinit) struct html_writer writer = html_writer_init(out, recording);
    writer.thrift = thrift;
    writer.quotes_source = content->quotes_source;
    struct json *json = &writer.json;
    json_begin_object(json, NULL);
    json_string(json, "version", DOWSE_VERSION);
    json_string(json, "file", content->file);
    SCOPED(buffer_deinit) struct buffer command = {0};
    text_append_command(&command, recording);
    json_string(json, "command", command.count ? buffer_text(&command) : content->file);
    json_string(json, "signal_name", sigabbrev_np((int)recording->process.ending_code));
    json_number(json, "processes", recording->shares.count);
    json_bool(json, "is_complete", verdict_is_complete(recording));
    write_gaps(json, "gaps", recording);
    recording_json_begin(json, "overview", recording);
    recording_json_report(json, recording);
    json_end_object(json);
    html_write_findings(&writer);
    if (recording->costs.are_counted)
        html_write_costs(&writer);
    if (recording->sites.count || (recording->leaks_checked && !content->holders))
        html_write_profile(&writer);
    html_write_charts(&writer);
    if (content->holders)
        write_snapshot(&writer, content);
    if (content->old_tables)
        write_comparison(&writer, content);
    html_write_stacks(&writer);
    json_strings(json, "left_out", &writer.left_out.texts);
    json_end_object(json);
}

/* Long names can make the data too large though all its counts are within their limits. */
static void pack_data(const struct html_content *content, struct buffer *zipped)
{
    for (unsigned thrift = 0; thrift <= MOST_THRIFT; thrift++) {
        AUTO(free) char *text = NULL;
        size_t length;
        FILE *stream = open_memstream(&text, &length);
        write_data(stream, content, thrift);
        fclose(stream);
        zipped->count = 0;
        gzip_append(zipped, text, length);
        if (length <= MOST_JSON_BYTES && zipped->count <= MOST_ZIPPED_BYTES)
            return;
    }
}

static void write_base64(FILE *out, const struct buffer *bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes->count; at += 3) {
        uint8_t three[3] = {0};
        size_t count = min_u64(bytes->count - at, 3);
        memcpy(three, bytes->items + at, count);
        unsigned bits = three[0] << 16 | three[1] << 8 | three[2];
        for (size_t i = 0; i < 4; i++)
            putc_unlocked(i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=', out);
    }
}

void html_write(FILE *out, const struct html_content *content)
{
    SCOPED(buffer_deinit) struct buffer zipped = {0};
    pack_data(content, &zipped);
    fprintf(out,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
            "script-src 'unsafe-inline'; style-src 'unsafe-inline'\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<title>dowse</title>\n<style>\n%s</style>\n"
            "<body>\n<noscript>This report needs JavaScript. It uses no network.</noscript>\n"
            "<script id=\"data\" type=\"text/plain\">",
            html_style);
    write_base64(out, &zipped);
    fprintf(out, "</script>\n<script>\n%s</script>\n</body>\n</html>\n", html_scripts);
}
