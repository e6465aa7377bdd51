/* SARIF 2.1.0: a result for each error, and for each stack whose blocks are lost. */
#include "formats/export/export.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "analysis/sites/groups.h"
#include "recording/verdict.h"
#include "report/findings/crash_report.h"
#include "report/findings/errors_report.h"
#include "report/findings/uninitialised_report.h"
#include "report/json.h"

#define CRASH_RULE "crash"

enum {
    FINGERPRINT_FRAMES = 4
};

static const char *const leak_rules[LEAK_REACHABLE][2] = {{"leak-definite", "Definitely lost"},
                                                          {"leak-indirect", "Indirectly lost"},
                                                          {"leak-possible", "Possibly lost"}};

struct sarif_writer {
    struct json json;
    const struct recording *recording;
    struct roles roles;
    char *root; /* ends in a slash */
};

static void write_uri(struct json *json, const char *scheme, const char *path)
{
    SCOPED(buffer_deinit) struct buffer uri = {0};
    buffer_format(&uri, "%s", scheme);
    for (const uint8_t *c = (const uint8_t *)path; *c; c++)
        buffer_format(&uri, isalnum(*c) || strchr("/-._~", *c) ? "%c" : "%%%02X", *c);
    json_string(json, "uri", buffer_text(&uri));
}

/* Braces would be taken for the places of arguments. */
static void write_message(struct json *json, const char *key, const char *text)
{
    SCOPED(buffer_deinit) struct buffer doubled = {0};
    for (; *text; text++)
        buffer_format(&doubled, *text == '{' || *text == '}' ? "%1$c%1$c" : "%1$c", *text);
    json_begin_object(json, key);
    json_string(json, "text", buffer_text(&doubled));
    json_end_object(json);
}

static void write_location(struct sarif_writer *writer, const char *key, struct stack_place place)
{
    struct json *json = &writer->json;
    const struct recording *recording = writer->recording;
    const struct frame *frame = place_frame(recording, place);
    const char *name = place_name(recording, place);
    const char *path =
        frame->line ? recording_text(recording, frame->file) : place_module(recording, place);
    json_begin_object(json, key);
    if (path) {
        size_t root_bytes = starts_with(path, writer->root) ? strlen(writer->root) : 0;
        json_begin_object(json, "physicalLocation");
        json_begin_object(json, "artifactLocation");
        write_uri(json, path[root_bytes] == '/' ? "file://" : "", path + root_bytes);
        if (root_bytes)
            json_string(json, "uriBaseId", "SRCROOT");
        json_end_object(json);
        if (frame->line) {
            json_begin_object(json, "region");
            json_number(json, "startLine", frame->line);
            json_end_object(json);
        }
        json_end_object(json);
    }
    if (name) {
        json_begin_array(json, "logicalLocations");
        json_begin_object(json, NULL);
        json_string(json, "fullyQualifiedName", name);
        json_string(json, "kind", "function");
        json_end_object(json);
        json_end_array(json);
    }
    json_end_object(json);
}

static void write_stack(struct sarif_writer *writer, const char *title, struct stack_place place)
{
    struct json *json = &writer->json;
    json_begin_object(json, NULL);
    write_message(json, "message", title);
    json_begin_array(json, "frames");
    for (; !stack_is_end(place.stack); place = place_caller(writer->recording, place)) {
        json_begin_object(json, NULL);
        write_location(writer, "location", place);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

/* It has names and no lines, so that it lasts while the code around it is edited. */
static void write_fingerprint(struct sarif_writer *writer, const char *rule,
                              struct stack_place place)
{
    const struct recording *recording = writer->recording;
    SCOPED(buffer_deinit) struct buffer text = {0};
    buffer_format(&text, "%s", rule);
    for (unsigned i = 0; i < FINGERPRINT_FRAMES && !stack_is_end(place.stack); i++) {
        buffer_format(&text, "\n%s", place_generic_name(recording, place) ?: "");
        place = place_caller(recording, place);
    }
    struct phrase hash = text_phrase("%016" PRIx64, (uint64_t)XXH64(text.items, text.count, 0));
    json_begin_object(&writer->json, "partialFingerprints");
    json_string(&writer->json, "callers/v1", hash.text);
    json_end_object(&writer->json);
}

/* Leaves the result, and its array of stacks, open. */
static void begin_result(struct sarif_writer *writer, const char *rule, const char *text,
                         uint32_t stack, bool is_allocation)
{
    struct json *json = &writer->json;
    json_begin_object(json, NULL);
    json_string(json, "ruleId", rule);
    json_string(json, "level", rule == leak_rules[LEAK_POSSIBLE][0] ? "warning" : "error");
    write_message(json, "message", text);
    json_begin_array(json, "locations");
    write_location(writer, NULL,
                   (is_allocation ? roles_site : roles_first_shown)(&writer->roles, stack));
    json_end_array(json);
    write_fingerprint(writer, rule, roles_past_runtime(&writer->roles, stack));
    json_begin_array(json, "stacks");
}

static void write_error(struct sarif_writer *writer, const struct memory_error *error)
{
    SCOPED(buffer_deinit) struct buffer text = {0}, details = {0};
    errors_append_headline(&text, writer->recording, error);
    errors_append_details(&details, writer->recording, error);
    buffer_format(&text, ".%s%s", details.count ? " " : "", buffer_text(&details));
    begin_result(writer, memory_error_kind_name(error->kind), buffer_text(&text), error->stack,
                 false);
    write_stack(writer, "The error", (struct stack_place){error->stack, 0});
    struct error_part parts[MOST_ERROR_PARTS];
    for (size_t i = 0, count = errors_list_parts(writer->recording, error, parts); i < count; i++)
        write_stack(writer, parts[i].caption, parts[i].place);
    json_end_array(&writer->json);
    json_number(&writer->json, "occurrenceCount", max_u64(error->count, 1));
    json_end_object(&writer->json);
}

static void write_crash(struct sarif_writer *writer, const struct crash *crash)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    buffer_format(&text, "%s. ", crash_title(crash->cause));
    crash_append_details(&text, writer->recording, crash);
    begin_result(writer, CRASH_RULE, buffer_text(&text), crash->stack, false);
    write_stack(writer, "The crash", (struct stack_place){crash->stack, 0});
    json_end_array(&writer->json);
    json_end_object(&writer->json);
}

static void write_leaks(struct sarif_writer *writer)
{
    SCOPED(grouper_deinit)
    struct grouper grouper = {.roles = &writer->roles,
                              .grouping = {GRAIN_STACK, WHOLE_STACK, true}};
    VECTOR_EACH (leak, &writer->recording->leaks)
        if (leak->kind != LEAK_REACHABLE)
            grouper_add(&grouper, group_of_leak(writer->recording, leak));
    groups_rank(grouper.groups.items, grouper.groups.count, MEASURE_END, SIZE_MAX);
    VECTOR_EACH (group, &grouper.groups) {
        AUTO(free)
        char *text = memory_format("%s: %s.", leak_rules[group->kind][1],
                                   text_exact_amount(group->sum.end).text);
        begin_result(writer, leak_rules[group->kind][0], text, group->sum.stack, true);
        write_stack(writer, "Allocated", (struct stack_place){group->sum.stack, 0});
        json_end_array(&writer->json);
        json_end_object(&writer->json);
    }
}

static void write_rule(struct json *json, const char *id, const char *description)
{
    json_begin_object(json, NULL);
    json_string(json, "id", id);
    write_message(json, "shortDescription", description);
    json_end_object(json);
}

static void write_tool(struct json *json)
{
    json_begin_object(json, "tool");
    json_begin_object(json, "driver");
    json_string(json, "name", "dowse");
    json_string(json, "version", DOWSE_VERSION);
    json_begin_array(json, "rules");
    for (size_t i = 0; i < MEMORY_ERROR_KIND_COUNT; i++)
        write_rule(json, memory_error_kind_name(i), errors_title(i));
    for (size_t i = 0; i < LEAK_REACHABLE; i++)
        write_rule(json, leak_rules[i][0], leak_rules[i][1]);
    write_rule(json, CRASH_RULE, "Crash");
    json_end_array(json);
    json_end_object(json);
    json_end_object(json);
}

/* A consumer takes a successful run with no results to mean that all is well. */
static void write_invocation(struct json *json, const struct recording *recording)
{
    SCOPED(gaps_deinit) struct gaps gaps = gaps_of(recording);
    SCOPED(strings_deinit) struct strings warnings = verdict_all_warnings(recording);
    size_t warning_count = warnings.texts.count;
    if (recording->errors_checked && !recording->uninitialised_checked)
        strings_intern(&warnings, UNINITIALISED_LEFT_OUT);
    json_begin_array(json, "invocations");
    json_begin_object(json, NULL);
    json_bool(json, "executionSuccessful", verdict_is_complete(recording));
    JSON_OBJECTS (json, "toolExecutionNotifications", i, warnings.texts.count) {
        json_string(json, "level",
                    i < gaps.entries.count ? "error"
                    : i < warning_count    ? "warning"
                                           : "note");
        write_message(json, "message", warnings.texts.items[i]);
    }
    json_end_object(json);
    json_end_array(json);
}

void sarif_write(FILE *out, const struct recording *recording)
{
    AUTO(free) char *here = getcwd(NULL, 0);
    AUTO(free) char *root = memory_format("%s/", here && here[1] ? here : "");
    struct sarif_writer writer = {{.out = out}, recording, roles_init(recording, false), root};
    struct json *json = &writer.json;
    json_begin_object(json, NULL);
    json_string(json, "version", "2.1.0");
    json_begin_array(json, "runs");
    json_begin_object(json, NULL);
    write_tool(json);
    write_invocation(json, recording);
    json_begin_object(json, "originalUriBaseIds");
    json_begin_object(json, "SRCROOT");
    write_uri(json, "file://", root);
    json_end_object(json);
    json_end_object(json);
    json_begin_array(json, "results");
    VECTOR_EACH (error, &recording->errors)
        write_error(&writer, error);
    VECTOR_EACH (crash, &recording->crashes)
        if (crash->cause != CRASH_SIGNAL)
            write_crash(&writer, crash);
    write_leaks(&writer);
    json_end_array(json);
    json_end_object(json);
    json_end_array(json);
    json_end_object(json);
    roles_deinit(&writer.roles);
}
