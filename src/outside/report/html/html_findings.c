/* The page's data from `check` and `usage`. */
#include "report/html/html_writer.h"

#include "report/findings/crash_report.h"
#include "report/findings/errors_report.h"
#include "report/findings/usage_report.h"

enum {
    MOST_FINDINGS = 500
};

static void write_place(struct html_writer *writer, const char *caption, struct stack_place place,
                        bool is_allocation)
{
    json_begin_object(&writer->json, NULL);
    json_string(&writer->json, "caption", caption);
    json_number(&writer->json, "stack", html_stack(writer, place));
    if (is_allocation)
        json_number(&writer->json, "site",
                    html_stack(writer, roles_site(&writer->roles, place.stack)));
    json_end_object(&writer->json);
}

static void write_part(struct html_writer *writer, const char *caption, uint32_t stack)
{
    write_place(writer, caption, (struct stack_place){stack, 0}, false);
}

/* Leaves the finding's array of parts open. */
static void begin_finding(struct json *json, const char *title, const char *heading,
                          const char *detail)
{
    json_string(json, "title", title);
    json_string(json, "heading", heading);
    json_string(json, "detail", detail);
    json_begin_array(json, "parts");
}

static void write_error(struct html_writer *writer, const struct memory_error *error)
{
    SCOPED(buffer_deinit) struct buffer action = {0}, details = {0};
    errors_append_action(&action, writer->recording, error);
    if (error->count > 1)
        buffer_format(&action, ", %s", text_counted(error->count, "time").text);
    errors_append_details(&details, writer->recording, error);
    begin_finding(&writer->json, errors_title_of(error), buffer_text(&action),
                  buffer_text(&details));
    write_part(writer, "", error->stack);
    struct error_part parts[MOST_ERROR_PARTS];
    for (size_t i = 0, count = errors_list_parts(writer->recording, error, parts); i < count; i++) {
        uint32_t stack = parts[i].place.stack;
        bool is_allocation = (error->has_block && stack == error->allocated_stack) ||
                             (error->origin.kind == ORIGIN_HEAP && stack == error->origin.stack);
        write_place(writer, parts[i].caption, parts[i].place, is_allocation);
    }
    json_end_array(&writer->json);
}

static void write_crash(struct html_writer *writer, const struct crash *crash)
{
    SCOPED(buffer_deinit) struct buffer heading = {0}, thread = {0}, details = {0};
    crash_append_thread(&thread, writer->recording, crash);
    buffer_format(&heading, "process %u%s%s", crash->pid, thread.count ? ", " : "",
                  buffer_text(&thread));
    crash_append_details(&details, writer->recording, crash);
    begin_finding(&writer->json, crash_title(crash->cause), buffer_text(&heading),
                  buffer_text(&details));
    write_part(writer, "", crash->stack);
    if (crash->entry_plus_one)
        write_part(writer, "The recursion began", crash->entry_plus_one - 1);
    json_end_array(&writer->json);
}

static void write_advice(struct html_writer *writer, const struct advice *advice)
{
    const struct site *site = &advice->group.sum;
    SCOPED(buffer_deinit) struct buffer text = {0};
    usage_append_advice(&text, writer->recording, advice);
    begin_finding(&writer->json, usage_advice_title(advice->kind), text_amount(site->total).text,
                  buffer_text(&text));
    write_place(writer, "", (struct stack_place){site->stack, 0}, true);
    if (advice->kind == ADVICE_FREED_LATE && site->usage.last_use_plus_one)
        write_part(writer, "Last used", site->usage.last_use_plus_one - 1);
    if (advice->kind == ADVICE_FREED_LATE && site->usage.freed_plus_one)
        write_part(writer, "Freed", site->usage.freed_plus_one - 1);
    json_end_array(&writer->json);
}

static size_t count_shown(struct html_writer *writer, size_t count, const char *command)
{
    size_t shown = min_u64(count, html_limit(writer, MOST_FINDINGS));
    if (shown < count)
        html_left_out(writer, "The last %s of what 'dowse %s' lists.",
                      text_count(count - shown).text, command);
    return shown;
}

void html_write_findings(struct html_writer *writer)
{
    const struct recording *recording = writer->recording;
    json_bool(&writer->json, "has_crashed", crashes_exist(recording));
    size_t crash_count = count_shown(writer, recording->crashes.count, "errors --json");
    JSON_OBJECTS (&writer->json, "crashes", i, crash_count)
        write_crash(writer, &recording->crashes.items[i]);
    if (recording->errors_checked) {
        size_t shown = count_shown(writer, recording->errors.count, "errors");
        JSON_OBJECTS (&writer->json, "errors", i, shown)
            write_error(writer, &recording->errors.items[i]);
    }
    if (recording->usage.is_counted) {
        SCOPED(advice_vector_deinit) struct advice_vector all = {0};
        advice_find(&writer->roles, &all);
        size_t shown = count_shown(writer, all.count, "advice");
        JSON_OBJECTS (&writer->json, "advice", i, shown)
            write_advice(writer, &all.items[i]);
    }
}
