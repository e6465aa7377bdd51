#include "report/findings/errors_report.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/sites/totals.h"
#include "report/findings/crash_report.h"
#include "report/findings/detail_report.h"
#include "report/findings/storage_report.h"
#include "report/findings/suppressions_report.h"
#include "report/findings/uninitialised_report.h"
#include "report/profile/summary.h"
#include "report/stack_json.h"
#include "report/stack_text.h"

enum {
    SUMMARY_LINES = 5,
    ACCESS_FRAMES = 10,
    BLOCK_FRAMES = 6,
    NULL_PAGE_BYTES = 65536,
};

const char *errors_title(enum memory_error_kind kind)
{
    static const char *const titles[MEMORY_ERROR_KIND_COUNT] = {
        "Use after free",   "Heap overflow",       "Heap underflow",   "Double free",
        "Invalid free",     "Mismatched release",  "Overlapping copy", "Wild access",
        "Forbidden access", "Uninitialised value", "Bad argument",     "Stack exhausted",
        "Use after return"};
    return titles[kind];
}

const char *errors_title_of(const struct memory_error *error)
{
    return storage_title(error) ?: detail_title(error) ?: errors_title(error->kind);
}

static void append_string(struct buffer *out, const char *before, const struct recording *recording,
                          uint32_t string)
{
    if (string)
        text_format_safe(out, "%s%s", before, recording_text(recording, string));
}

void errors_append_action(struct buffer *out, const struct recording *recording,
                          const struct memory_error *error)
{
    if (error->kind == MEMORY_UNINITIALISED) {
        uninitialised_append_use(out, recording, error);
        return;
    }
    if (detail_append_action(out, recording, error))
        return;
    if (error_detail_is_about_pool(error->detail))
        buffer_format(out, "a client request names a pool that %s",
                      error->detail == DETAIL_NO_POOL ? "does not exist" : "exists already");
    else if (error->detail == DETAIL_CLIENT_CHECK)
        buffer_format(out, "a client request finds that memory is not addressable");
    else if (error->kind == MEMORY_OVERLAP)
        buffer_format(out, "%s from 0x%" PRIx64 " to 0x%" PRIx64,
                      text_counted(error->size_bytes, "byte").text, error->source_address,
                      error->address);
    else if (error->kind == MEMORY_MISMATCH)
        buffer_format(out, "a block from %s is released", allocator_names[error->allocator]);
    else if (error->access == MEMORY_UNTOUCHED)
        buffer_format(out, "release");
    else if (error->access == MEMORY_EXECUTE)
        buffer_format(out, "jump");
    else
        buffer_format(
            out, "%s%s%s", memory_access_name(error->access), error->size_bytes ? " of " : "",
            error->size_bytes ? text_counted(error->earlier_bytes + error->size_bytes, "byte").text
                              : "");
    append_string(out, " by ", recording, error->routine);
    append_string(out, " by the system call ", recording, error->system_call);
    append_string(out, ", through its ", recording, error->parameter);
    if (error->earlier_bytes)
        buffer_format(out, ", %s%" PRIu64 " too many",
                      error->storage.sharers || error->storage.kind >= STORAGE_UNNAMED ? "at least "
                                                                                       : "",
                      error->size_bytes);
    if (error->signal)
        buffer_format(out, ", which raised SIG%s", sigabbrev_np((int)error->signal) ?: "?");
}

/* What stands between the title and the action. */
static const char *joint_of(const struct memory_error *error)
{
    return error->kind == MEMORY_UNINITIALISED ? " " : ": ";
}

void errors_append_headline(struct buffer *out, const struct recording *recording,
                            const struct memory_error *error)
{
    buffer_format(out, "%s%s", errors_title_of(error), joint_of(error));
    errors_append_action(out, recording, error);
}

static bool has_whereabouts(const struct memory_error *error)
{
    return error->has_block ||
           (error->kind != MEMORY_OVERLAP && error->kind != MEMORY_UNINITIALISED &&
            !detail_lacks_address(error));
}

/* A block that is also the origin of its undefined bytes is shown once. */
static bool shows_allocation(const struct memory_error *error)
{
    return error->has_block &&
           (error->origin.kind != ORIGIN_HEAP || error->origin.stack != error->allocated_stack);
}

static void append_whereabouts(struct buffer *out, const struct recording *recording,
                               const struct memory_error *error)
{
    buffer_format(out, "0x%" PRIx64 " ", error->address);
    if (error->storage.kind) {
        storage_append_whereabouts(out, recording, error);
        return;
    }
    if (!error->has_block) {
        buffer_format(out, "%s",
                      detail_whereabouts(error) ? detail_whereabouts(error)
                      : error->kind == MEMORY_NO_ACCESS
                          ? "is in memory that the program has forbidden"
                      : error->address < NULL_PAGE_BYTES ? "is a null pointer, or close to one"
                                                         : "is in no live or lately freed block");
        return;
    }
    int64_t offset = memory_error_offset(error);
    bool is_after =
        offset >= 0 && (uint64_t)offset >= error->block_bytes && (offset || error->access);
    uint64_t distance =
        offset < 0 ? -(uint64_t)offset : offset - (is_after ? error->block_bytes : 0);
    buffer_format(out, "is %s %s a block of %s", text_counted(distance, "byte").text,
                  offset < 0 ? "before"
                  : is_after ? "after"
                             : "inside",
                  text_counted(error->block_bytes, "byte").text);
    append_string(out, ", which the program calls ", recording, error->block_name);
    if (error->kind == MEMORY_OVERFLOW && !is_after)
        buffer_format(out, ", and the access ends %s past it",
                      text_counted(offset + error->size_bytes - error->block_bytes, "byte").text);
}

void errors_append_details(struct buffer *out, const struct recording *recording,
                           const struct memory_error *error)
{
    if (has_whereabouts(error)) {
        append_whereabouts(out, recording, error);
        buffer_format(out, error->kind == MEMORY_UNINITIALISED ? ". " : ".");
        detail_append_notes(out, recording, error);
    }
    if (error->kind == MEMORY_UNINITIALISED) {
        uninitialised_append_origin(out, recording, &error->origin);
        buffer_push(out, '.');
    }
    size_t before = out->count;
    detail_append_thread(out, before ? " It happened in " : "It happened in ", recording, error,
                         PART_USED);
    detail_append_thread(out, ", with a block freed in ", recording, error, PART_FREED);
    detail_append_thread(out,
                         error->is_freed ? " and allocated in " : ", with a block allocated in ",
                         recording, error, PART_ALLOCATED);
    if (out->count > before)
        buffer_push(out, '.');
}

size_t errors_list_parts(const struct recording *recording, const struct memory_error *error,
                         struct error_part out[MOST_ERROR_PARTS])
{
    size_t count = 0;
    if (error->is_freed)
        out[count++] = (struct error_part){"Freed", {error->freed_stack, 0}};
    if (shows_allocation(error))
        out[count++] = (struct error_part){error->block_name ? "Described" : "Allocated",
                                           {error->allocated_stack, 0}};
    if (error->origin.kind)
        out[count++] = (struct error_part){uninitialised_origin_caption(&error->origin),
                                           uninitialised_origin_place(recording, &error->origin)};
    return count;
}

static void print_error(struct page *page, const struct memory_error *error)
{
    const struct recording *recording = page->recording;
    page_format(page, INK_BAD, "%s", errors_title_of(error));
    page_plain(page, "%s", joint_of(error));
    errors_append_action(&page->text, recording, error);
    if (!error->system_call)
        stack_text_callee(page, error->stack);
    detail_append_thread(&page->text, ", in ", recording, error, PART_USED);
    if (error->count > 1)
        page_plain(page, ", %s", text_counted(error->count, "time").text);
    page_plain(page, "\n");
    stack_text_print_whole(page, error->stack, ACCESS_FRAMES);
    if (has_whereabouts(error)) {
        page_plain(page, "  ");
        append_whereabouts(&page->text, recording, error);
        page_plain(page, ".");
        detail_append_notes(&page->text, recording, error);
        page_plain(page, "\n");
    }
    if (error->is_freed) {
        page_plain(page, "  Freed%s%s", error->releaser ? " by " : "",
                   error->releaser ? page_string(page, error->releaser) : "");
        detail_append_thread(&page->text, " in ", recording, error, PART_FREED);
        page_plain(page, ":\n");
        stack_text_print_whole(page, error->freed_stack, BLOCK_FRAMES);
    }
    if (shows_allocation(error)) {
        page_plain(page, error->block_name ? "  Described" : "  Allocated");
        detail_append_thread(&page->text, " in ", recording, error, PART_ALLOCATED);
        stack_text_origin_whole(page, error->allocated_stack,
                                error->block_name ? NO_INDEX : error->allocator);
        page_plain(page, ":\n");
        stack_text_print_site(page, error->allocated_stack, BLOCK_FRAMES);
    }
    if (error->kind == MEMORY_UNINITIALISED)
        uninitialised_print_origin(page, &error->origin, BLOCK_FRAMES);
}

void errors_print_as_found(FILE *out, const struct recording *recording,
                           const struct report_style *style)
{
    SCOPED(page_deinit) struct page page = page_init(recording, style);
    page_format(&page, INK_STRONG, "dowse: ");
    page_plain(&page, "an error in ");
    summary_append_command(&page);
    page_plain(&page, "\n");
    print_error(&page, recording->errors.items);
    page_plain(&page, "\n");
    page_write(&page, out);
}

static void print_count(struct page *page)
{
    const struct recording *recording = page->recording;
    struct totals totals = totals_of(recording);
    if (!recording->errors.count) {
        if (crashes_exist(recording))
            page_line(page, INK_DOUBTFUL,
                      "dowse saw no invalid access or release before the crash.");
        else
            page_all_clear(page, "No memory errors were found.", "invalid access or release");
        if (!recording->uninitialised_checked)
            page_line(page, INK_FAINT, UNINITIALISED_LEFT_OUT);
        return;
    }
    page_format(page, INK_BAD, "Errors           %s",
                text_counted(recording->errors.count, "mistake").text);
    if (totals.errors > recording->errors.count)
        page_plain(page, ", made %s", text_counted(totals.errors, "time").text);
    page_plain(page, "\n");
}

void errors_page_summary(struct page *page)
{
    const struct memory_error_vector *errors = &page->recording->errors;
    if (!page->recording->errors_checked)
        return;
    print_count(page);
    for (size_t i = 0; i < min_u64(errors->count, SUMMARY_LINES); i++) {
        page_plain(page, "  %-21s", errors_title_of(&errors->items[i]));
        page_frame(page, roles_first_shown(&page->roles, errors->items[i].stack), GRAIN_LINE,
                   INK_PLAIN);
        page_plain(page, "\n");
    }
    if (errors->count > SUMMARY_LINES)
        page_plain(page, "  ... and %s more\n", text_count(errors->count - SUMMARY_LINES).text);
}

void errors_print(struct page *page, size_t limit)
{
    const struct recording *recording = page->recording;
    page_warnings(page);
    crashes_print(page);
    if (recording->errors_checked)
        print_count(page);
    else
        page_line(page, INK_DOUBTFUL, "Only 'dowse check' looks for memory errors.");
    suppressions_print(page, SIZE_MAX);
    for (size_t i = 0; i < min_u64(recording->errors.count, limit); i++) {
        page_plain(page, "\n");
        print_error(page, &recording->errors.items[i]);
    }
    if (recording->errors.count > limit)
        page_plain(page, "\n... and %s more.\n", text_count(recording->errors.count - limit).text);
    page_advice(page);
    if (recording->errors.count > limit)
        page_next(page, "All of them", "errors", "--limit all");
    else
        page_next(page, "What was lost", "leaks", "");
}

static void write_error(struct json *json, struct stack_json *stacks,
                        const struct memory_error *error)
{
    const struct recording *recording = stacks->recording;
    json_string(json, "kind", memory_error_kind_name(error->kind));
    json_string(json, "access", memory_access_name(error->access));
    json_number_if(json, "size", error->size_bytes, error->size_bytes);
    if ((error->kind == MEMORY_UNINITIALISED && !error->address) || detail_lacks_address(error))
        json_null(json, "address");
    else
        json_address(json, "address", error->address);
    if (error->has_block)
        json_signed(json, "offset", memory_error_offset(error));
    else if (storage_is_object(&error->storage))
        json_signed(json, "offset", (int64_t)(error->address - error->storage.address));
    else
        json_null(json, "offset");
    json_number_if(json, "whole_size", error->size_bytes, error->earlier_bytes + error->size_bytes);
    storage_write_json(json, recording, error);
    json_number_if(json, "block_size", error->has_block, error->block_bytes);
    json_string(json, "block_name", recording_text(recording, error->block_name));
    json_number(json, "count", error->count);
    json_number(json, "thread", recording->threads.items[error->thread].number);
    detail_write_json(json, recording, error);
    json_number(json, "time_us", error->time_us);
    json_string(json, "routine", recording_text(recording, error->routine));
    json_string(json, "system_call", recording_text(recording, error->system_call));
    json_string(json, "parameter", recording_text(recording, error->parameter));
    json_number_if(json, "signal", error->signal, error->signal);
    json_string(json, "allocator", error->has_block ? allocator_names[error->allocator] : NULL);
    json_string(json, "releaser", recording_text(recording, error->releaser));
    stack_json_members(stacks, json, (struct stack_place){error->stack, 0});
    stack_json_whole(stacks, json, "allocated",
                     error->has_block ? error->allocated_stack : NO_INDEX);
    stack_json_whole(stacks, json, "freed", error->is_freed ? error->freed_stack : NO_INDEX);
    uninitialised_write_json(json, stacks, error);
}

void errors_json(struct json *json, const struct recording *recording, size_t limit)
{
    SCOPED(stack_json_deinit)
    struct stack_json stacks = {recording, .grouping = WHOLE_STACKS};
    json_bool(json, "uninitialised_checked", recording->uninitialised_checked);
    if (recording->errors_checked) {
        JSON_EACH (json, "errors", error, VECTOR_FIRST(&recording->errors, limit))
            write_error(json, &stacks, error);
    } else {
        json_null(json, "errors");
    }
    crashes_write_json(json, recording);
    suppressions_write_json(json, recording);
}
