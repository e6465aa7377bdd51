#include "formats/text_lines.h"

#include <ctype.h>
#include <string.h>

static struct span span_after(struct span span, size_t count)
{
    return count ? (struct span){span.start + count, span.length - count} : span;
}

struct span span_trim(struct span span)
{
    while (span.length && isspace((unsigned char)span.start[0]))
        span = span_after(span, 1);
    while (span.length && isspace((unsigned char)span.start[span.length - 1]))
        span.length--;
    return span;
}

bool span_take(struct span *span, const char *prefix)
{
    size_t length = strlen(prefix);
    if (length > span->length || (length && strncasecmp(span->start, prefix, length) != 0))
        return false;
    *span = span_after(*span, length);
    return true;
}

bool span_is(struct span span, const char *word)
{
    return span_take(&span, word) && !span.length;
}

size_t span_take_digits(struct span *text, size_t most, uint64_t *value)
{
    size_t count = 0;
    for (*value = 0; count < most && text->length && isdigit((unsigned char)*text->start);
         text->start++, text->length--, count++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *text->start - '0', value))
            return 0;
    return count;
}

struct span span_split(struct span *span, char separator)
{
    struct span first = {span->start, 0};
    while (first.length < span->length && span->start[first.length] != separator)
        first.length++;
    *span = span_after(*span, min_u64(first.length + 1, span->length));
    return first;
}

struct text_lines text_lines_over(struct bytes text)
{
    struct text_lines lines = {.rest = {(const char *)text.start, text.count}};
    span_take(&lines.rest, "\xef\xbb\xbf");
    return lines;
}

bool text_lines_next(struct text_lines *lines, struct span *line)
{
    while (lines->rest.length) {
        const char *start = lines->rest.start;
        size_t length = 0;
        while (length < lines->rest.length && start[length] != '\n' && start[length] != '\r')
            length++;
        lines->rest = span_after(lines->rest, length);
        bool has_return = span_take(&lines->rest, "\r");
        lines->is_unfinished = !span_take(&lines->rest, "\n") && !has_return;
        lines->number++;
        *line = span_trim((struct span){start, length});
        if (line->length)
            return true;
    }
    return false;
}
