/* Stacks as JSON. Each distinct frame is rendered once, however many stacks hold it. */
#pragma once

#include "analysis/sites/groups.h"
#include "report/json.h"

/** Fill in the first two members and leave the others zeroed. */
struct stack_json {
    const struct recording *recording;
    struct grouping grouping;
    struct map by_frame;
    struct text_vector frames;
};

/** One frame. What the grouping's grain does not settle is null: at GRAIN_MODULE all but the
 *  module. At GRAIN_FUNCTION the line and offset are those of the function itself. */
void stack_json_frame(struct stack_json *stacks, struct json *json, const char *key,
                      struct stack_place place);

/** The members of such a frame, for an object that has others too. */
void stack_json_frame_members(struct json *json, const struct recording *recording,
                              struct stack_place place, enum grain grain);

/** The members "stack", with the grouping's frames from @place outwards, and "stack_end". */
void stack_json_members(struct stack_json *stacks, struct json *json, struct stack_place place);

/** An array of all the frames of @stack, or null for an end. */
void stack_json_whole(struct stack_json *stacks, struct json *json, const char *key,
                      uint32_t stack);

void stack_json_deinit(struct stack_json *stacks);
