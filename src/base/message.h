/* Short text that is put together without libc. Freestanding. */
#pragma once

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
