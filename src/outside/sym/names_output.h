/* The answers of `dowse sym`, as text and as JSON. */
#pragma once

#include <stdio.h>

#include "names/answer.h"
#include "names/definitions.h"

/** Appends a line on how the address became an offset, and an indented one for each frame. */
void names_text_answer(struct buffer *out, const struct answer *answer);

/** Appends the frame's function. One that has no name is told from others by its start. */
void names_text_function(struct buffer *out, const struct answer *answer,
                         const struct source_frame *frame);

/** Appends @file, and @line unless it is 0. */
void names_text_source(struct buffer *out, const char *file, uint32_t line);

void names_text_definitions(struct buffer *out, const struct definitions *found, const char *name);

void names_json_answer(FILE *out, struct answer *answer);

/** Stands in for the answer to @input, which could not be understood. */
void names_json_refusal(FILE *out, const char *input, const char *reason);

void names_json_definitions(FILE *out, const struct definitions *found, const char *name);
