#include "base/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void buffer_append(struct buffer *buffer, const void *bytes, size_t count)
{
    if (!count)
        return;
    buffer_reserve(buffer, count);
    memcpy(buffer->items + buffer->count, bytes, count);
    buffer->count += count;
}

void buffer_vformat(struct buffer *buffer, const char *format, va_list arguments)
{
    for (size_t room = 64;;) {
        buffer_reserve(buffer, room);
        room = buffer->capacity - buffer->count;
        va_list copy;
        va_copy(copy, arguments);
        int length = vsnprintf(buffer->items + buffer->count, room, format, copy);
        va_end(copy);
        if (length < 0)
            return;
        if ((size_t)length < room) {
            buffer->count += length;
            return;
        }
        room = (size_t)length + 1;
    }
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(buffer, format, arguments);
    va_end(arguments);
}

char *buffer_text(struct buffer *buffer)
{
    buffer_reserve(buffer, 1);
    buffer->items[buffer->count] = '\0';
    return buffer->items;
}

struct error *buffer_read_file(struct buffer *buffer, const char *path)
{
    AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno("%s", path);
    for (;;) {
        buffer_reserve(buffer, 4096);
        ssize_t got = read(fd, buffer->items + buffer->count, buffer->capacity - buffer->count);
        if (got == 0)
            return NULL;
        if (got > 0)
            buffer->count += got;
        else if (errno != EINTR)
            return error_errno("%s", path);
    }
}
