/* Standard input, a line at a time, for commands that are filters. A zeroed reader is ready. */
#pragma once

#include "base/buffer.h"

struct lines {
    struct buffer input;
    size_t next;
    bool ended;
    struct error *error; /* why the input ended early, or NULL; the caller takes it */
};

/** The next line, with its line break if it has one; NULL at the end. It is not followed by a NUL,
 *  and is valid until the next call. Standard output is flushed before each wait for input, so a
 *  program at the other end of two pipes gets each answer before it asks again. */
const char *lines_next(struct lines *lines, size_t *length);

void lines_deinit(struct lines *lines);

/** @line without the byte-order mark that some editors put first. */
const char *lines_skip_mark(const char *line);

/** Writes @text to standard output, and empties it. */
void lines_write(struct buffer *text);
