#include "report/html/html_writer.h"

#include "analysis/sites/function_name.h"
#include "report/source.h"
#include "report/text.h"

enum {
    MOST_NODES = 400000,
    NODES_PER_FRAME = 5, /* what a frame costs the page, in nodes */
    MOST_QUOTES = 2000,
    NAME_BYTES = 1000,
    LABEL_BYTES = 72
};

struct html_writer html_writer_init(FILE *out, struct recording *recording)
{
    struct html_writer writer = {.json.out = out,
                                 .recording = recording,
                                 .roles = roles_init(recording, false),
                                 .names = distinct_names_init(recording)};
    html_note(&writer, "");
    return writer;
}

void html_writer_deinit(struct html_writer *writer)
{
    strings_deinit(&writer->left_out);
    strings_deinit(&writer->texts);
    roles_deinit(&writer->roles);
    distinct_names_deinit(&writer->names);
    html_frame_vector_deinit(&writer->frames);
    u32_vector_deinit(&writer->node_frames);
    u32_vector_deinit(&writer->node_callers);
    map_deinit(&writer->frames_by_place);
    map_deinit(&writer->nodes_by_place);
    map_deinit(&writer->notes);
}

void html_left_out(struct html_writer *writer, const char *format, ...)
{
    AUTO(free) char *sentence = FORMAT_ARGUMENTS(format);
    strings_intern(&writer->left_out, sentence);
}

void html_name(struct html_writer *writer, const char *key, const char *name, size_t most_bytes)
{
    SCOPED(buffer_deinit) struct buffer shorter = {0};
    if (name)
        name_shorten(&shorter, name, most_bytes);
    json_string(&writer->json, key, name ? buffer_text(&shorter) : NULL);
}

static uint32_t add_node(struct html_writer *writer, uint32_t frame, uint32_t caller)
{
    u32_vector_push(&writer->node_frames, frame);
    return u32_vector_push(&writer->node_callers, caller);
}

uint32_t html_note(struct html_writer *writer, const char *note)
{
    struct html_frame frame = {{STACK_COMPLETE, 0}, strings_intern(&writer->texts, note)};
    uint32_t node = map_intern(&writer->notes, frame.name, 0, writer->node_frames.count);
    if (node == writer->node_frames.count)
        add_node(writer, html_frame_vector_push(&writer->frames, frame), 0);
    return node;
}

uint32_t html_node(struct html_writer *writer, struct stack_place place, uint32_t caller)
{
    uint32_t location = writer->recording->stacks.items[place.stack].location;
    uint32_t frame =
        map_intern(&writer->frames_by_place, location, place.position, writer->frames.count);
    if (frame == writer->frames.count) {
        uint32_t name = distinct_names_get(&writer->names, place);
        name = strings_intern(&writer->texts, strings_get(&writer->names.strings, name));
        html_frame_vector_push(&writer->frames, (struct html_frame){place, name});
    }
    return add_node(writer, frame, caller);
}

DEFINE_VECTOR(place_vector, struct stack_place)

uint32_t html_stack(struct html_writer *writer, struct stack_place place)
{
    SCOPED(place_vector_deinit) struct place_vector fresh = {0};
    uint32_t node = NO_INDEX;
    for (; !stack_is_end(place.stack); place = place_caller(writer->recording, place)) {
        if ((node = map_find(&writer->nodes_by_place, place.stack, place.position)) != NO_INDEX)
            break;
        place_vector_push(&fresh, place);
    }
    if (node == NO_INDEX)
        node = html_note(writer, stack_end_name(place.stack) ?: "");
    while (fresh.count) {
        place = fresh.items[--fresh.count];
        node = html_node(writer, place, node);
        map_intern(&writer->nodes_by_place, place.stack, place.position, node);
    }
    return node;
}

void html_weight(struct html_writer *writer, uint32_t node, uint64_t weight)
{
    json_begin_object(&writer->json, NULL);
    json_number(&writer->json, "stack", node);
    json_number(&writer->json, "weight", weight);
    json_end_object(&writer->json);
}

bool html_stacks_are_full(const struct html_writer *writer)
{
    return writer->node_frames.count + NODES_PER_FRAME * writer->frames.count >
           html_limit(writer, MOST_NODES);
}

/* A line of a file that has changed since the run would mislead. */
static uint32_t quote(struct html_writer *writer, const struct frame *frame)
{
    SCOPED(buffer_deinit) struct buffer line = {0};
    uint64_t changed_unix_us;
    if (!source_append_line(&line, recording_text(writer->recording, frame->file), frame->line,
                            &changed_unix_us))
        return NO_STRING;
    if (changed_unix_us <= writer->recording->process.start_unix_us)
        return strings_intern(&writer->texts, buffer_text(&line));
    html_left_out(writer, "Lines of source files that have changed since the run.");
    return NO_STRING;
}

static void write_frame(struct html_writer *writer, const struct html_frame *known, size_t *quotes)
{
    const struct recording *recording = writer->recording;
    SCOPED(buffer_deinit) struct buffer label = {0};
    name_shorten(&label, strings_get(&writer->texts, known->name), LABEL_BYTES);
    uint64_t row[9] = {known->name, strings_intern(&writer->texts, buffer_text(&label))};
    if (!stack_is_end(known->place.stack)) {
        const struct location *location = place_location(recording, known->place);
        const struct frame *frame = place_frame(recording, known->place);
        enum frame_role role = roles_get(&writer->roles, known->place);
        row[2] = strings_intern(&writer->texts, recording_text(recording, frame->file));
        row[3] = frame->line;
        row[4] = strings_intern(&writer->texts, module_path(recording, location->module));
        row[5] = location->offset;
        row[6] = role;
        row[7] = place_is_inlined(recording, known->place);
        if (writer->quotes_source && role == ROLE_OWN && frame->line && ++*quotes <= MOST_QUOTES)
            row[8] = quote(writer, frame);
    }
    json_numbers(&writer->json, NULL, row, ARRAY_COUNT(row));
}

void html_write_stacks(struct html_writer *writer)
{
    struct json *json = &writer->json;
    size_t quotes = 0;
    json_begin_object(json, "stacks");
    json_begin_array(json, "frames");
    VECTOR_EACH (frame, &writer->frames)
        write_frame(writer, frame, &quotes);
    json_end_array(json);
    if (quotes > MOST_QUOTES)
        html_left_out(writer, "The source lines of %s.",
                      text_counted(quotes - MOST_QUOTES, "lesser frame").text);
    json_begin_array(json, "texts");
    json_string(json, NULL, "");
    VECTOR_EACH (text, &writer->texts.texts)
        html_name(writer, NULL, *text, NAME_BYTES);
    json_end_array(json);
    json_begin_array(json, "nodes");
    VECTOR_EACH (frame, &writer->node_frames)
        json_number(json, NULL, *frame);
    json_end_array(json);
    json_begin_array(json, "callers");
    for (size_t node = 0; node < writer->node_callers.count; node++)
        json_number(json, NULL, node - writer->node_callers.items[node]);
    json_end_array(json);
    json_end_object(json);
}
