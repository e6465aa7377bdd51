#include "sym/lines.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

enum {
    READ_BYTES = 64 << 10
};

static void read_more(struct lines *lines)
{
    struct buffer *input = &lines->input;
    if (lines->next)
        memmove(input->items, input->items + lines->next, input->count - lines->next);
    input->count -= lines->next;
    lines->next = 0;
    buffer_reserve(input, READ_BYTES);
    fflush(stdout);
    ssize_t count = read(STDIN_FILENO, input->items + input->count, READ_BYTES);
    if (count < 0)
        lines->error = error_errno("cannot read the input");
    lines->ended = count <= 0;
    input->count += lines->ended ? 0 : count;
}

const char *lines_next(struct lines *lines, size_t *length)
{
    for (size_t searched = 0;; read_more(lines)) {
        size_t available = lines->input.count - lines->next;
        if (available) {
            const char *line = lines->input.items + lines->next;
            const char *end = memchr(line + searched, '\n', available - searched);
            if (end || lines->ended) {
                *length = end ? (size_t)(end + 1 - line) : available;
                lines->next += *length;
                return line;
            }
        }
        if (lines->ended)
            return NULL;
        searched = available;
    }
}

void lines_deinit(struct lines *lines)
{
    buffer_deinit(&lines->input);
}

const char *lines_skip_mark(const char *line)
{
    return after_prefix(line, "\xef\xbb\xbf") ?: line;
}

void lines_write(struct buffer *text)
{
    fwrite_unlocked(buffer_text(text), 1, text->count, stdout);
    text->count = 0;
}
