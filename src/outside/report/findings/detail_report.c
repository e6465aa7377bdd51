#include "report/findings/detail_report.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/sites/function_name.h"
#include "analysis/sites/totals.h"

enum {
    FIELD_NAME_BYTES = 100
};

const char *detail_title(const struct memory_error *error)
{
    static const char *const titles[DETAIL_COUNT] = {
        [DETAIL_CANARY] = "Smashed stack canary",   [DETAIL_FORTIFY] = "Buffer overflow",
        [DETAIL_READ_ONLY] = "Read-only memory",    [DETAIL_PROTECTED] = "Protected memory",
        [DETAIL_BEYOND_FILE] = "Past a file's end",
    };
    return titles[error->detail];
}

bool detail_lacks_address(const struct memory_error *error)
{
    return error->detail == DETAIL_NEGATIVE_SIZE || error->detail == DETAIL_BAD_ALIGNMENT ||
           error->detail == DETAIL_CANARY || error->detail == DETAIL_FORTIFY;
}

const char *detail_whereabouts(const struct memory_error *error)
{
    static const char *const places[DETAIL_COUNT] = {
        [DETAIL_READ_ONLY] = "is in read-only memory, such as that of a string literal",
        [DETAIL_PROTECTED] = "is in memory whose permissions do not allow that",
        [DETAIL_BEYOND_FILE] = "is in a mapping that reaches beyond the end of its file",
    };
    return error->kind == MEMORY_STACK_EXHAUSTED ? "is beyond the end of the thread's stack"
                                                 : places[error->detail];
}

static struct phrase describe_alignment(uint64_t alignment)
{
    return alignment ? text_phrase("an alignment of %s", text_count(alignment).text)
                     : text_phrase("no alignment");
}

bool detail_append_action(struct buffer *out, const struct recording *recording,
                          const struct memory_error *error)
{
    const char *routine = recording_text(recording, error->routine) ?: "a function";
    switch (error->detail) {
    case DETAIL_WRONG_SIZE:
        text_format_safe(out, "%s is given a size of %s for a block of %s", routine,
                         text_count(error->argument).text,
                         text_counted(error->block_bytes, "byte").text);
        return true;
    case DETAIL_WRONG_ALIGNMENT:
        text_format_safe(out, "%s is given %s for a block that was allocated with %s", routine,
                         describe_alignment(error->argument).text,
                         describe_alignment(error->block_alignment).text);
        return true;
    case DETAIL_NEGATIVE_SIZE:
        text_format_safe(out, "%s is given a negative %s, %" PRId64, routine,
                         strcmp(recording_text(recording, error->parameter) ?: "", "nmemb") == 0
                             ? "count"
                             : "size",
                         (int64_t)error->argument);
        return true;
    case DETAIL_BAD_ALIGNMENT:
        text_format_safe(out, "%s is given an alignment of %s, which is %s", routine,
                         text_count(error->argument).text,
                         __builtin_popcountll(error->argument) == 1
                             ? "less than the size of a pointer"
                             : "no power of two");
        return true;
    case DETAIL_ZERO_SIZE:
        text_format_safe(out, "%s is given a size of 0", routine);
        return true;
    case DETAIL_CANARY:
        buffer_format(out, "a local variable of this function has overflowed");
        return true;
    case DETAIL_FORTIFY:
        buffer_format(out, "_FORTIFY_SOURCE has stopped a call");
        return true;
    default:
        return false;
    }
}

void detail_append_notes(struct buffer *out, const struct recording *recording,
                         const struct memory_error *error)
{
    if (error->field) {
        SCOPED(buffer_deinit) struct buffer name = {0};
        const char *field = recording_text(recording, error->field);
        const char *type = recording_text(recording, error->field_type);
        const char *path = recording_text(recording, error->field_path);
        bool is_long = strlen(field) > FIELD_NAME_BYTES && type && path;
        if (is_long)
            name_shorten(&name, type, FIELD_NAME_BYTES / 2);
        bool is_within = (uint64_t)memory_error_offset(error) < error->block_bytes;
        text_format_safe(out, " That %s the field `%s%s`", is_within ? "is" : "would be",
                         buffer_text(&name), is_long ? path : field);
        if (error->field_element_plus_one)
            buffer_format(out, " of element %" PRIu64, error->field_element_plus_one - 1);
        buffer_push(out, '.');
    }
    if (error->detail == DETAIL_WRONG_SIZE && error->allocator == ALLOCATOR_NEW &&
        error->argument < error->block_bytes)
        buffer_format(out, " The usual cause is a base class that has no virtual destructor.");
}

void detail_append_thread(struct buffer *out, const char *before, const struct recording *recording,
                          const struct memory_error *error, enum thread_part part)
{
    const struct thread *user = &recording->threads.items[error->thread];
    const struct block_thread threads[] = {
        [PART_USED] = {user->number, error->thread_name ?: user->name},
        [PART_FREED] = error->freed_by,
        [PART_ALLOCATED] = error->allocated_by};
    if (!threads[part].number ||
        (user->number == 1 && error->freed_by.number <= 1 && error->allocated_by.number <= 1))
        return;
    buffer_format(out, "%sthread %u", before, threads[part].number);
    if (threads[part].name)
        text_format_safe(out, " \"%s\"", recording_text(recording, threads[part].name));
}

void detail_write_json(struct json *json, const struct recording *recording,
                       const struct memory_error *error)
{
    json_string(json, "detail", error_detail_name(error->detail));
    if (error_detail_has_argument(error->detail))
        json_signed(json, "argument", (int64_t)error->argument);
    else
        json_null(json, "argument");
    json_number_if(json, "block_alignment", error->block_alignment, error->block_alignment);
    json_string(json, "field", recording_text(recording, error->field));
    json_number_if(json, "element", error->field_element_plus_one,
                   error->field_element_plus_one - 1);
    json_string(json, "thread_name", recording_text(recording, error->thread_name));
    json_number_if(json, "allocated_thread", error->allocated_by.number,
                   error->allocated_by.number);
    json_string(json, "allocated_thread_name", recording_text(recording, error->allocated_by.name));
    json_number_if(json, "freed_thread", error->freed_by.number, error->freed_by.number);
    json_string(json, "freed_thread_name", recording_text(recording, error->freed_by.name));
}
