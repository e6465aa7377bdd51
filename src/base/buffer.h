/* Growing bytes or text. A zeroed buffer is empty. */
#pragma once

#include <stdarg.h>

#include "base/error.h"
#include "base/text.h"
#include "base/vector.h"

DEFINE_VECTOR(buffer, char)

void buffer_append(struct buffer *buffer, const void *bytes, size_t count);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_vformat(struct buffer *buffer, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/** In a function whose last parameters are `format, ...`: their text, released with free(). */
#define FORMAT_ARGUMENTS(format)                    \
    ({                                              \
        struct buffer text_ = {0};                  \
        va_list arguments_;                         \
        va_start(arguments_, format);               \
        buffer_vformat(&text_, format, arguments_); \
        va_end(arguments_);                         \
        buffer_text(&text_);                        \
    })

/** The contents with a NUL after them, valid until the buffer next changes. */
char *buffer_text(struct buffer *buffer);

/** Appends all of a file, which may be a pipe or in /proc. The error names @path. */
struct error *buffer_read_file(struct buffer *buffer, const char *path);

/** Appends @value as unsigned LEB128, the form that cursor_varint reads. */
static inline void buffer_varint(struct buffer *buffer, uint64_t value)
{
    buffer_reserve(buffer, 10);
    char *next = buffer->items + buffer->count;
    for (; value >= 0x80; value >>= 7)
        *next++ = (char)(value | 0x80);
    *next++ = (char)value;
    buffer->count = next - buffer->items;
}
