/* The lines of a text file, whichever editor saved it. */
#pragma once

#include "base/bytes.h"

/** Text that is not followed by a NUL. */
struct span {
    const char *start;
    size_t length;
};

struct text_lines {
    struct span rest;
    size_t number;      /* of the line last given, from 1 */
    bool is_unfinished; /* no line break follows that line */
};

/** Passes over a byte order mark. */
struct text_lines text_lines_over(struct bytes text);

/** The next line that is not blank, without the space around it. False at the end. */
bool text_lines_next(struct text_lines *lines, struct span *line);

struct span span_trim(struct span span);

/** These two ignore letter case. The second steps over @prefix if it is there. */
bool span_is(struct span span, const char *word);
bool span_take(struct span *span, const char *prefix);

/** Steps over at most @most decimal digits, and returns how many; 0 if @value cannot hold them. */
size_t span_take_digits(struct span *text, size_t most, uint64_t *value);

/** What comes before the first @separator, which is stepped over. All of @span if it has none. */
struct span span_split(struct span *span, char separator);

/** The arguments of "%.*s" for a message, which quotes at most 80 bytes. */
#define SPAN_QUOTED(span) (int)min_u64((span).length, 80), (span).start
