/* Short text that is put together without libc. Freestanding. */
#pragma once

#include <stdarg.h>

#include "base/macros.h"

/** A zeroed one is empty. It always ends in a NUL; what does not fit is left out. */
struct message {
    size_t length;
    char text[1024];
};

static inline void message_add(struct message *message, const char *text)
{
    while (*text && message->length < sizeof message->text - 1)
        message->text[message->length++] = *text++;
}

static inline void message_add_number(struct message *message, uint64_t value, unsigned base)
{
    char digits[24] = {0}, *first = digits + sizeof digits - 1;
    do
        *--first = "0123456789abcdef"[value % base];
    while (value /= base);
    message_add(message, first);
}

/** Adds to @message, and returns it. It knows %s, and %d, %u and %x with or without an l. No number
 *  is negative. */
PRINTF_LIKE(2, 3)
static inline struct message *message_format(struct message *message, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    for (; *format; format++) {
        if (*format != '%')
            message_add(message, (const char[2]){*format});
        else if (*++format == 's')
            message_add(message, va_arg(values, const char *));
        else if (*format == 'l')
            message_add_number(message, va_arg(values, uint64_t), *++format == 'x' ? 16 : 10);
        else
            message_add_number(message, va_arg(values, unsigned), *format == 'x' ? 16 : 10);
    }
    va_end(values);
    return message;
}

/** A new message, which lasts to the end of the block. */
#define MESSAGE(...) message_format(&(struct message){0}, __VA_ARGS__)
