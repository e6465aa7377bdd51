#include "report/stack_json.h"

void stack_json_frame_members(struct json *json, const struct recording *recording,
                              struct stack_place place, enum grain grain)
{
    const struct location *location = place_location(recording, place);
    struct function function = *place_function(recording, place);
    struct frame frame = *place_frame(recording, place);
    if (grain == GRAIN_FUNCTION) {
        frame.file = function.file ?: frame.file;
        frame.line = function.file ? function.line : 0;
    } else if (grain == GRAIN_MODULE) {
        function = (struct function){0};
        frame = (struct frame){0};
    }
    json_string(json, "function", recording_text(recording, function.name));
    json_string(json, "file", recording_text(recording, frame.file));
    json_number_if(json, "line", frame.line != 0, frame.line);
    json_string(json, "module", module_path(recording, location->module));
    if (grain == GRAIN_MODULE)
        json_null(json, "offset");
    else
        json_address(json, "offset",
                     grain == GRAIN_FUNCTION && function.start ? function.start : location->offset);
    json_bool(json, "inlined", grain != GRAIN_MODULE && place_is_inlined(recording, place));
}

void stack_json_frame(struct stack_json *stacks, struct json *json, const char *key,
                      struct stack_place place)
{
    uint32_t location = stacks->recording->stacks.items[place.stack].location;
    uint32_t index = map_intern(&stacks->by_frame, location, place.position, stacks->frames.count);
    if (index == stacks->frames.count) {
        char *text;
        size_t length;
        /* As an inner value, it ends with no line break. */
        struct json frame = {.out = open_memstream(&text, &length), .depth = 1};
        json_begin_object(&frame, NULL);
        stack_json_frame_members(&frame, stacks->recording, place, stacks->grouping.grain);
        json_end_object(&frame);
        fclose(frame.out);
        text_vector_push(&stacks->frames, text);
    }
    json_raw(json, key, stacks->frames.items[index]);
}

void stack_json_members(struct stack_json *stacks, struct json *json, struct stack_place place)
{
    uint32_t depth = 0;
    json_begin_array(json, "stack");
    for (; depth < stacks->grouping.depth && !stack_is_end(place.stack); depth++) {
        stack_json_frame(stacks, json, NULL, place);
        place = grouping_step(stacks->recording, place, stacks->grouping.grain);
    }
    json_end_array(json);
    json_string(json, "stack_end",
                depth == stacks->grouping.depth ? "grouped"
                : place.stack == STACK_COMPLETE ? "complete"
                : place.stack == STACK_CUT      ? "cut"
                                                : "broken");
}

void stack_json_whole(struct stack_json *stacks, struct json *json, const char *key, uint32_t stack)
{
    if (stack_is_end(stack)) {
        json_null(json, key);
        return;
    }
    json_begin_array(json, key);
    STACK_EACH (place, stacks->recording, stack)
        stack_json_frame(stacks, json, NULL, place);
    json_end_array(json);
}

void stack_json_deinit(struct stack_json *stacks)
{
    VECTOR_EACH (frame, &stacks->frames)
        free((char *)*frame);
    text_vector_deinit(&stacks->frames);
    map_deinit(&stacks->by_frame);
}
