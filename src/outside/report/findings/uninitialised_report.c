#include "report/findings/uninitialised_report.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/sites/function_name.h"
#include "analysis/sites/totals.h"
#include "report/stack_text.h"

enum {
    NAME_BYTES = 60 /* of a type or a function, within a sentence */
};

struct stack_place uninitialised_origin_place(const struct recording *recording,
                                              const struct value_origin *origin)
{
    struct stack_place place = {origin->stack, 0};
    uint32_t outermost = place_location(recording, place)->frame_count - 1;
    if (origin->kind == ORIGIN_STACK)
        place.position = outermost - min_u64(origin->depth, outermost);
    return place;
}

const char *uninitialised_origin_caption(const struct value_origin *origin)
{
    if (origin->line)
        return "Declared";
    static const char *const captions[ORIGIN_KIND_COUNT] = {
        [ORIGIN_HEAP] = "Allocated", [ORIGIN_STACK] = "Its function", [ORIGIN_REQUEST] = "Marked"};
    return captions[origin->kind];
}

void uninitialised_append_use(struct buffer *out, const struct recording *recording,
                              const struct memory_error *error)
{
    static const char *const uses[USE_COUNT] = {
        [USE_NONE] = "is used",
        [USE_BRANCH] = "decides a branch",
        [USE_ADDRESS] = "is used as an address",
        [USE_JUMP] = "is the target of a jump or a call",
        [USE_ARGUMENT] = "is passed",
        [USE_SYSTEM_CALL_BUFFER] = "is read",
        [USE_REQUEST] = "fails a check that the program has asked for",
    };
    bool is_argument = error->use == USE_ARGUMENT;
    buffer_format(out, "%s", uses[error->use]);
    if (error->system_call)
        text_format_safe(out, " %s the system call %s", is_argument ? "to" : "by",
                         recording_text(recording, error->system_call));
    else if (error->routine)
        text_format_safe(out, " %s %s", is_argument ? "to" : "in",
                         recording_text(recording, error->routine));
    if (error->parameter)
        text_format_safe(out, ", %s its %s", is_argument ? "as" : "through",
                         recording_text(recording, error->parameter));
}

static void append_shortened(struct buffer *out, const char *name)
{
    SCOPED(buffer_deinit) struct buffer shorter = {0};
    name_shorten(&shorter, name, NAME_BYTES);
    text_append_safe(out, buffer_text(&shorter));
}

static void append_block_part(struct buffer *out, const struct recording *recording,
                              const struct value_origin *origin)
{
    const char *type = recording_text(recording, origin->object);
    const char *path = recording_text(recording, origin->path);
    if (!type) {
        buffer_format(out, "byte %" PRId64 " of a block", origin->offset);
        return;
    }
    if (path)
        text_format_safe(out, "`%s`", path + (*path == '.'));
    else
        buffer_format(out, "byte %" PRIu64, origin->object_offset);
    buffer_format(out, " of %s ", *type && strchr("aeioAEIO", *type) ? "an" : "a");
    append_shortened(out, type);
    if (origin->element_plus_one)
        buffer_format(out, " (element %" PRIu64 " of its block)", origin->element_plus_one - 1);
}

static void append_local(struct buffer *out, const struct recording *recording,
                         const struct value_origin *origin)
{
    struct stack_place place = uninitialised_origin_place(recording, origin);
    const char *function = place_name(recording, place);
    const char *file = recording_text(recording, place_frame(recording, place)->file);
    if (origin->is_padding)
        buffer_format(out, "byte %" PRIu64 " of ", origin->object_offset);
    if (origin->name)
        text_format_safe(out, "`%s`, ", recording_text(recording, origin->name));
    buffer_format(out, "a local%s", function ? " of " : "");
    if (function)
        append_shortened(out, function);
    if (origin->line && file)
        text_format_safe(out, " (%s:%u)", path_base(file), origin->line);
}

void uninitialised_append_origin(struct buffer *out, const struct recording *recording,
                                 const struct value_origin *origin)
{
    if (origin->kind == ORIGIN_UNKNOWN) {
        buffer_format(out, "Where it comes from is not known");
        return;
    }
    buffer_format(out, "It comes from ");
    if (origin->kind == ORIGIN_REQUEST) {
        buffer_format(out, "memory that the program has marked as undefined");
        return;
    }
    (origin->kind == ORIGIN_HEAP ? append_block_part : append_local)(out, recording, origin);
    buffer_format(out, ", which %s",
                  origin->is_padding ? "is padding and was never written" : "was never written");
}

void uninitialised_print_origin(struct page *page, const struct value_origin *origin,
                                size_t most_frames)
{
    const char *caption = uninitialised_origin_caption(origin);
    page_plain(page, "  ");
    uninitialised_append_origin(&page->text, page->recording, origin);
    if (!caption) {
        page_plain(page, ".\n");
        return;
    }
    page_plain(page, ". %s", caption);
    if (origin->kind == ORIGIN_HEAP)
        stack_text_origin_whole(page, origin->stack, origin->allocator);
    page_plain(page, ":\n");
    if (origin->kind == ORIGIN_HEAP)
        stack_text_print_site(page, origin->stack, most_frames);
    else
        stack_text_print(page, uninitialised_origin_place(page->recording, origin), WHOLE_STACKS,
                         most_frames);
}

void uninitialised_write_json(struct json *json, struct stack_json *stacks,
                              const struct memory_error *error)
{
    static const char *const uses[USE_COUNT] = {NULL,       "branch", "address", "jump",
                                                "argument", "buffer", "request"};
    static const char *const kinds[ORIGIN_KIND_COUNT] = {NULL, "heap", "stack", "request"};
    const struct recording *recording = stacks->recording;
    const struct value_origin *origin = &error->origin;
    bool is_in_block = origin->kind == ORIGIN_HEAP;
    json_string(json, "use", uses[error->use]);
    if (origin->kind == ORIGIN_UNKNOWN) {
        json_null(json, "origin");
        return;
    }
    json_begin_object(json, "origin");
    json_string(json, "kind", kinds[origin->kind]);
    json_string(json, "name", recording_text(recording, origin->name));
    json_string(json, "type", is_in_block ? recording_text(recording, origin->object) : NULL);
    json_number_if(json, "element", origin->element_plus_one, origin->element_plus_one - 1);
    json_bool(json, "is_padding", origin->is_padding);
    if (origin->kind == ORIGIN_REQUEST)
        json_null(json, "offset");
    else
        json_signed(json, "offset", origin->offset);
    json_number_if(json, "line", origin->line, origin->line);
    json_string(json, "allocator", is_in_block ? allocator_names[origin->allocator] : NULL);
    stack_json_members(stacks, json, uninitialised_origin_place(recording, origin));
    json_end_object(json);
}
