/* The answers of `dowse sym` as text. */
#pragma once

#include "names/answer.h"
#include "names/definitions.h"

/** Appends a line on how the address became an offset, and an indented one for each frame. */
void names_text_answer(struct buffer *out, const struct answer *answer);

/** Appends the frame's function. One that has no name is told from others by its start. */
void names_text_function(struct buffer *out, const struct answer *answer,
                         const struct source_frame *frame);

/** Appends the frame's file, which it must have, and its line if it has one. */
void names_text_source(struct buffer *out, const struct source_frame *frame);

void names_text_definitions(struct buffer *out, const struct definitions *found, const char *name);
