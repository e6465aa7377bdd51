/* Read-only bytes, and the mappings that own them. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

struct bytes {
    const uint8_t *start;
    size_t count;
};

/** The part of @bytes at @offset, or none if it does not fit. */
static inline struct bytes bytes_slice(struct bytes bytes, uint64_t offset, uint64_t count)
{
    if (!count || offset > bytes.count || count > bytes.count - offset)
        return (struct bytes){0};
    return (struct bytes){bytes.start + offset, count};
}

/** A cursor over all of @bytes that stands at @offset. It has failed if that is past the end. */
static inline struct cursor bytes_cursor(struct bytes bytes, uint64_t offset)
{
    struct cursor in = cursor_over(bytes.start, bytes.count);
    cursor_bytes(&in, offset);
    return in;
}

/** The unsigned integer of @width bytes at @offset, or 0 if that is outside. */
static inline uint64_t bytes_number(struct bytes bytes, uint64_t offset, size_t width)
{
    struct cursor in = bytes_cursor(bytes, offset);
    return cursor_fixed(&in, width);
}

/** The text at @offset in a table of strings. NULL if it is outside, or if the table is cut. */
static inline const char *bytes_string(struct bytes table, uint64_t offset)
{
    bool valid = offset < table.count && table.start[table.count - 1] == '\0';
    return valid ? (const char *)table.start + offset : NULL;
}

bool bytes_equal(struct bytes a, struct bytes b);

/** Lower-case hexadecimal, released with free(). */
char *bytes_hex(struct bytes bytes);

/** Maps a regular file; an empty one gives no bytes. The error names @path. */
struct error *bytes_map_file(const char *path, struct bytes *out);

/** Maps @count zeroed, writable bytes. Gives none if there is not that much memory. */
struct bytes bytes_map_memory(size_t count);

/** Releases either kind of mapping. */
void bytes_unmap(struct bytes *bytes);
